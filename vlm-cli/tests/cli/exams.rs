use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::*;

#[test]
fn a_models_own_replies_score_in_full_and_bad_items_are_named() {
    let folder = TempDir::new().unwrap();
    fs::copy(fixture("pictures/9x7.png"), folder.path().join("1.png")).unwrap();
    let evaluate = |arguments: &str| {
        run(vlm(folder.path(), &format!("eval {arguments} --max-tokens 4 --model")).arg(fixture("smolvlm")))
    };
    let ask = |answer: &Value| {
        let lines =
            ["1.png", "2.png"].map(|it| json!({"image": it, "question": "Who?", "answer": answer, "type": "person"}));
        fs::write(folder.path().join("q.jsonl"), format!("{}\n{}", lines[0], lines[1])).unwrap();
        evaluate("vqa q.jsonl --out replies.jsonl --json").expect(0, &["2.png", "1 skipped"]).json()
    };
    assert_eq!(ask(&json!("nobody")), json!({"items": 1, "skipped": 1, "accuracy": 0.0, "by_type": {"person": 0.0}}));
    assert_eq!(ask(&read_json(&folder.path().join("replies.jsonl"))["given"])["accuracy"], 100.0);

    fs::write(folder.path().join("c.csv"), "image,caption\n1.png,a cat\n").unwrap();
    let table = evaluate("captions c.csv --no-tiles").expect(0, &[]).stdout;
    assert!(table.starts_with("1 items") && table.contains("cider_d") && table.lines().count() == 7, "{table}");
    assert!(
        evaluate("text-recognition c.csv --json").expect(0, &[]).json()["character_error_rate"].as_f64() > Some(0.0)
    );
    evaluate("gqa c.csv").expect(1, &["c.csv", "not a question"]);
    evaluate("translation q.jsonl").expect(2, &["the language"]);
    evaluate("captions c.csv --beams 2").expect(2, &["composed models"]);
    evaluate("captions c.csv --format docx").expect(2, &["karpathy"]);
}

#[test]
fn fused_models_are_asked_scored_and_timed() {
    let folder = TempDir::new().unwrap();
    ["9x7.png", "45x131.png"]
        .iter()
        .for_each(|it| _ = fs::copy(fixture("pictures").join(it), folder.path().join(it)).unwrap());
    let with = |model: &str, arguments: &str| {
        run(vlm(folder.path(), &format!("{arguments} --json --model")).arg(fixture(model)))
    };
    for model in ["vilt-vqa", "blip-vqa"] {
        let line = |image| {
            let answer =
                with(model, &format!("ask {image} cat? --max-tokens 3 --beams 2")).expect(0, &[]).json()["answer"]
                    .clone();
            format!("{}\n", json!({"image": image, "question": "cat?", "answer": answer}))
        };
        fs::write(folder.path().join("q.jsonl"), ["9x7.png", "45x131.png"].map(line).concat()).unwrap();
        assert_eq!(with(model, "eval classes q.jsonl --max-tokens 3 --beams 2").expect(0, &[]).json()["f1"], 100.0);
        assert!(with(model, "bench fused --batch 2 --seconds 0").expect(0, &[]).json()["per_s"].as_f64() > Some(0.0));
    }
    with("blip-caption", "bench fused --batch 1 --seconds 0").expect(0, &[]);
    with("blip-vqa", "eval regression q.jsonl").expect(2, &["`regression`"]);
    with("blip-vqa", "ask 9x7.png cat? --choices a,b").expect(2, &["--choices"]);

    fs::write(folder.path().join("c.csv"), "image,caption\n9x7.png,a cat\n45x131.png,a dog\n9x7.png,two\n").unwrap();
    for model in ["blip-retrieval", "vilt-retrieval", "flava"] {
        let report = with(model, "eval retrieval --images . --captions c.csv --rerank 2").expect(0, &[]).json();
        assert_eq!(
            [&report["images"], &report["captions"], &report["text_to_image"]["r5"]],
            [&json!(2), &json!(3), &json!(100.0)]
        );
    }
    with("clip", "eval retrieval --images . --captions c.csv --rerank 2").expect(2, &["fused models"]);

    fs::write(folder.path().join("torn.png"), "no").unwrap();
    let stored = with("detr", "regions . --out regions.tsv --top 3").expect(0, &["torn.png"]).json();
    assert_eq!(stored, json!({"stored": 2, "skipped": 1}));
    with("lxmert", "eval vqa q.jsonl --features regions.tsv").expect(1, &["features of DETR", "bottom-up attention"]);
    with("detr", "regions . --out c.csv").expect(1, &["c.csv", "kept"]);
}
