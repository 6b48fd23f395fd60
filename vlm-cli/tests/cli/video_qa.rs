use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::*;

/// Two classes, each with a clip of one frame, and questions about those.
fn clips() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (clip, picture) in [("clips/HighJump/vid1", "9x7.png"), ("clips/cat/vid2", "45x131.png")] {
        fs::create_dir_all(folder.path().join(clip)).unwrap();
        fs::copy(fixture("pictures").join(picture), folder.path().join(clip).join("1.png")).unwrap();
    }
    let questions = [1, 2, 3].map(|video| json!({"video_id": video, "question": "what is $(it)?", "answer": "cat"}));
    fs::write(folder.path().join("qa.json"), json!(questions).to_string()).unwrap();
    folder
}

fn evaluate(folder: &TempDir, arguments: &str) -> Run {
    let arguments = format!("eval video-qa --videos clips --max-tokens 3 {arguments} --model");
    run(vlm(folder.path(), &arguments).arg(fixture("smolvlm")))
}

#[test]
fn class_folders_give_a_row_for_each_setting_and_every_answer() {
    let folder = clips();
    let table = evaluate(&folder, "--frames 1,2 --aggregate s1,mean:2 --out answers.jsonl").expect(0, &[]).stdout;
    assert!(table.starts_with("2 videos, 2 questions, scored by choices") && table.lines().count() == 6, "{table}");
    let answers = fs::read_to_string(folder.path().join("answers.jsonl")).unwrap();
    let answers: Vec<Value> = answers.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (answers.len(), &answers[1]["expected"], &answers[1]["aggregate"]),
        (8, &json!("High jump"), &json!("mean:2"))
    );
}

#[test]
fn a_missing_video_is_skipped_and_named() {
    let report =
        evaluate(&clips(), "--questions qa.json --json --choices cat").expect(0, &["3.mp4", "1 skipped"]).json();
    assert_eq!((&report["skipped"], &report["results"][0]["accuracy"]), (&json!(1), &json!(100.0)));
    evaluate(&clips(), "--questions qa.json --prompt none").expect(2, &["put {} there"]);
    evaluate(&clips(), "--questions qa.json --choices dog --limit 2").expect(0, &["not among the choices for 2"]);
    evaluate(&clips(), "--questions qa.json --out qa.json").expect(1, &["qa.json", "is kept"]);
    evaluate(&clips(), "--frames 0").expect(2, &["--frames"]);
}

#[cfg(unix)]
#[test]
fn a_program_can_judge() {
    let folder = clips();
    let judged_by = |verdict: &str| {
        // Written by another process, since a file that this one has open when a test forks cannot be run.
        let script =
            format!("#!/bin/sh\n[ \"$1\" = --version ] && echo 1.2 && exit\ncat >asked.json\necho '{verdict}'\n");
        let mut write = std::process::Command::new("sh");
        run(write.current_dir(folder.path()).args(["-c", "printf %s \"$0\" >judge && chmod +x judge", &script]))
            .expect(0, &[]);
        evaluate(&folder, "--questions qa.json --frames 1 --aggregate d1 --json --judge ./judge")
    };
    let report = judged_by(r#"{"right": true, "score": 4}"#).expect(0, &[]).json();
    assert_eq!(report["judge"], json!({"name": "judge", "version": "1.2"}));
    assert_eq!((&report["results"][0]["accuracy"], &report["results"][0]["score"]), (&json!(100.0), &json!(4.0)));
    assert_eq!(read_json(&folder.path().join("asked.json"))["question"], "what is $(it)?");
    judged_by("yes").expect(1, &["the judge judge failed", "have it print"]);
    evaluate(&folder, "--judge ./absent").expect(1, &["absent", "cannot be run"]);
}
