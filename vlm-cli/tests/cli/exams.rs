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
