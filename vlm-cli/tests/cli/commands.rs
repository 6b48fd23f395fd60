use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::*;

/// The same name in two folders, and an empty file between them. They are the fixtures' pictures 0 and 3.
fn workspace() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, source) in [("a", "448x224.png"), ("b", "9x7.png")] {
        fs::create_dir_all(folder.path().join("in").join(name)).unwrap();
        fs::copy(fixture("pictures").join(source), folder.path().join(format!("in/{name}/x.png"))).unwrap();
    }
    fs::write(folder.path().join("in/a/y.jpg"), "").unwrap();
    folder
}

fn with_clip(folder: &TempDir, arguments: &str) -> Run {
    run(vlm(folder.path(), arguments).args(["--precision", "f32", "--model"]).arg(fixture("clip")))
}

fn portable(path: &Value) -> String {
    path.as_str().unwrap().replace('\\', "/")
}

#[test]
fn embed_keeps_ids_with_their_vectors_and_names_what_it_skips() {
    let folder = workspace();
    let summary = with_clip(&folder, "embed --images in --out x.npy --json --threads 3 --device cpu")
        .expect(0, &["y.jpg", "1 skipped"])
        .json();
    assert_eq!((&summary["rows"], &summary["skipped"]), (&json!(2), &json!(1)));
    let ids = read_json(&folder.path().join("x.ids.json"));
    assert_eq!([portable(&ids[0]), portable(&ids[1])], ["in/a/x.png", "in/b/x.png"]);
    assert_vectors(&folder.path().join("x.npy"), "clip", "images", &[0, 3]);
}

#[test]
fn embed_takes_one_text_a_line_and_reports_truncation() {
    let (folder, texts) = (workspace(), ["a photo of two cats".into(), "cats ".repeat(200)]);
    fs::write(folder.path().join("texts.txt"), format!("\u{feff}{}\r\n\r\n", texts.join("\r\n \r\n"))).unwrap();
    with_clip(&folder, "embed --texts texts.txt --out x.npy").expect(0, &["1 truncated", "1 blank"]);
    assert_eq!(read_json(&folder.path().join("x.ids.json")), json!(texts));
    assert_vectors(&folder.path().join("x.npy"), "clip", "texts", &[0, 7]);
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8_stay_distinct() {
    use std::os::unix::ffi::OsStrExt;
    let folder = workspace();
    for name in [b"caf\xe8.png", b"caf\xe9.png"] {
        fs::copy(fixture("pictures/9x7.png"), folder.path().join("in/b").join(std::ffi::OsStr::from_bytes(name)))
            .unwrap();
    }
    with_clip(&folder, "embed --images in/b --out x.npy").expect(0, &[]);
    assert_eq!(
        read_json(&folder.path().join("x.ids.json")),
        json!([r"in/b/caf\xe8.png", r"in/b/caf\xe9.png", "in/b/x.png"])
    );
}

#[test]
fn a_run_with_nothing_left_fails_and_keeps_the_earlier_output() {
    let folder = workspace();
    fs::write(folder.path().join("x.npy"), "earlier").unwrap();
    with_clip(&folder, "embed --images in/a/y.jpg --out x.npy").expect(1, &["y.jpg", "no readable picture"]);
    with_clip(&folder, "embed --images absent --out x.npy").expect(1, &["absent"]);
    with_clip(&folder, "embed --texts in/a/y.jpg --out x.npy").expect(1, &["y.jpg", "no usable text"]);
    with_clip(&folder, "embed --images in --out absent/x.npy").expect(1, &["absent"]);
    assert_eq!(fs::read_to_string(folder.path().join("x.npy")).unwrap(), "earlier");
}

#[test]
fn a_quick_gelu_model_that_was_saved_gives_the_same_vectors_in_a_new_process() {
    let folder = workspace();
    let model = vlm::Embedder::options().precision(vlm::Precision::F32).load(fixture("clip")).unwrap();
    model.save(folder.path().join("saved")).unwrap();
    run(&mut vlm(folder.path(), "embed --images in --out x.npy --model saved --precision f32")).expect(0, &[]);
    assert_vectors(&folder.path().join("x.npy"), "clip", "images", &[0, 3]);
}

#[test]
fn classify_gives_each_picture_the_librarys_label() {
    let folder = workspace();
    let model = vlm::Embedder::options().precision(vlm::Precision::F32).load(fixture("clip")).unwrap();
    let classifier = model.classifier(["cats", "dogs", "boats"], vlm::DEFAULT_PROMPT).unwrap();
    let report = with_clip(&folder, "classify in --labels cats,dogs,boats, --json").expect(0, &["y.jpg"]).json();
    let plain = with_clip(&folder, "classify in --labels cats,dogs,boats").expect(0, &[]).stdout;
    assert_eq!((report["results"].as_array().unwrap().len(), plain.lines().count()), (2, 2));
    for (row, line) in report["results"].as_array().unwrap().iter().zip(plain.lines()) {
        let path = row["path"].as_str().unwrap();
        let best = classifier.classify(&model.embed_image(folder.path().join(path)).unwrap());
        assert_eq!((row["label"].as_str().unwrap(), row["score"].as_f64().unwrap() as f32), (best.label, best.score));
        assert_eq!(line, format!("{path}\t{}\t{:.3}", best.label, best.score));
    }
}

#[test]
fn eval_prints_the_gallery_and_counts_a_tie_as_a_miss() {
    let folder = workspace();
    fs::write(folder.path().join("tokens"), "a/x.png#0\tcats\nb/x.png#0\tcats\na/y.jpg#0\tdogs\nz.jpg#0\tboats\n")
        .unwrap();
    fs::write(folder.path().join("split"), "a/x.png\nb/x.png\na/y.jpg\n").unwrap();
    let command = "eval retrieval --images in --captions tokens --split split";
    assert!(with_clip(&folder, command).stdout.starts_with("2 pictures, 2 captions"));
    let expected = json!({
        "images": 2, "captions": 2, "skipped": 1,
        "text_to_image": {"r1": 50.0, "r5": 100.0, "r10": 100.0},
        "image_to_text": {"r1": 0.0, "r5": 100.0, "r10": 100.0},
    });
    assert_eq!(with_clip(&folder, &format!("{command} --json")).expect(0, &["y.jpg"]).json(), expected);
}

#[test]
fn bench_prints_one_line_for_each_case_and_batch() {
    let output = with_clip(&workspace(), "bench image text --seconds 0 --callers 2 --json").expect(0, &[]).stdout;
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let cases: Vec<_> =
        lines.iter().map(|line| (line["case"].as_str().unwrap(), line["batch"].as_u64().unwrap())).collect();
    assert_eq!(cases, [("image", 1), ("image", 16), ("text", 1), ("text", 16)]);
    assert!(
        lines
            .iter()
            .all(|line| line["device"] == "cpu" && line["precision"] == "f32" && line["per_s"].as_f64() > Some(0.0))
    );
}

#[test]
fn bench_times_an_encoder_of_each_kind() {
    let folder = workspace();
    for model in ["dinov2", "resnet", "detr", "bert"] {
        let line =
            run(vlm(folder.path(), "bench encoder --seconds 0 --batch 2 --json --model").arg(fixture(model))).json();
        assert!(line["case"] == "encoder" && line["per_s"].as_f64() > Some(0.0), "{line}");
    }
}

#[test]
fn bench_with_random_weights_reads_only_a_config() {
    let folder = workspace();
    fs::copy(fixture("siglip/config.json"), folder.path().join("in/config.json")).unwrap();
    for arguments in ["image --model in", "text"] {
        let line = run(&mut vlm(folder.path(), &format!("bench {arguments} --random --seconds 0 --batch 1 --json")))
            .expect(0, &[])
            .json();
        assert!(line["per_s"].as_f64() > Some(0.0), "{line}");
    }
}

#[test]
fn devices_lists_the_cpu_with_its_instructions_and_an_absent_one_is_an_error() {
    let folder = workspace();
    let report = run(vlm(folder.path(), "devices --json").env("VLM_ISA", "portable")).expect(0, &[]).json();
    assert_eq!(
        report["devices"][0],
        json!({"device": "cpu", "hardware": "CPU", "name": "portable", "precision": "f32"})
    );
    with_clip(&folder, "embed --images in --out x.npy --device cuda:99").expect(1, &["cuda:99", "choose from: cpu"]);
    with_clip(&folder, "embed --images in --out x.npy --device tpu").expect(2, &["wgpu[:N]"]);
}

#[test]
fn without_bf16_instructions_the_default_is_f32() {
    let folder = workspace();
    let mut command = vlm(folder.path(), "bench text --seconds 0 --batch 1 --json --model");
    let line = run(command.arg(fixture("clip")).env("VLM_ISA", "portable")).json();
    assert_eq!((&line["isa"], &line["precision"]), (&json!("portable"), &json!("f32")));
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = workspace();
    for arguments in [
        "embed --out x.npy",
        "embed --images in --texts x --out x.npy",
        "embed --images in --out x.npy --threads 0",
        "classify in",
        "classify in --labels ,",
        "classify in --labels a,b --prompt photo",
        "bench everything",
    ] {
        assert!(with_clip(&folder, arguments).expect(2, &["error"]).stdout.is_empty());
    }
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let folder = workspace();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = vlm(folder.path(), "classify in/b --labels a,b --model");
    assert_eq!(run(command.arg(fixture("clip")).stdout(Stdio::from(writer))).expect(0, &[]).stderr, "");
}
