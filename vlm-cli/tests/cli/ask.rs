use std::fs;

use tempfile::TempDir;

use crate::common::*;

fn ask(folder: &TempDir, arguments: &str) -> std::process::Command {
    let mut command = vlm(folder.path(), &format!("ask --precision f32 --max-tokens 8 {arguments}"));
    command.arg("--model").arg(fixture("smolvlm"));
    command
}

#[test]
fn a_picture_gets_transformers_answer_as_text_or_json() {
    let (folder, expected) = (TempDir::new().unwrap(), &read_json(&fixture("smolvlm.json"))["dialogues"][0][0]);
    fs::copy(fixture("pictures/448x224.png"), folder.path().join("photo")).unwrap();
    let with = |arguments| run(ask(&folder, arguments).arg(expected["question"].as_str().unwrap())).expect(0, &[]);
    assert_eq!(with("photo").stdout.trim_end(), expected["answer"]);
    let report = with("photo --json").json();
    assert_eq!((&report["answer"], &report["prompt_tokens"]), (&expected["answer"], &expected["prompt_tokens"]));
    assert!(report["first_token_s"].as_f64() > Some(0.0) && report["tokens_per_s"].as_f64() > Some(0.0));
    assert_eq!(
        (&report["visual_tokens"], &with("photo --json --no-tiles").json()["visual_tokens"]),
        (&28.into(), &4.into())
    );
}

#[test]
fn a_folder_of_frames_says_what_was_chosen_and_takes_choices() {
    let folder = TempDir::new().unwrap();
    let report = run(ask(&folder, "--choices cat,dog --json").arg(fixture("pictures")).arg("what?"))
        .expect(0, &["frames: 5, aggregated as d1"])
        .json();
    assert_eq!((&report["answer"], &report["visual_tokens"]), (&report["choices"][0]["choice"], &20.into()));
}

#[test]
fn a_missing_file_or_program_is_named() {
    let folder = TempDir::new().unwrap();
    run(&mut ask(&folder, "clip.mp4 what?")).expect(1, &["cannot read clip.mp4"]);
    fs::write(folder.path().join("clip.mp4"), "").unwrap();
    run(ask(&folder, "clip.mp4 what?").env("PATH", folder.path())).expect(1, &["clip.mp4", "install ffmpeg"]);
    run(&mut ask(&folder, "clip.mp4 what? --aggregate d3")).expect(2, &["max:STRIDE"]);
}

#[test]
fn decoding_and_the_first_token_are_timed_on_stored_and_random_weights() {
    let folder = TempDir::new().unwrap();
    for (case, more) in [("decode", "--json"), ("first-token", "--json --random")] {
        let mut command = vlm(folder.path(), &format!("bench {case} --seconds 0 {more} --model"));
        let line = run(command.arg(fixture("instructblip"))).json();
        assert!(line["case"] == case && line["per_s"].as_f64() > Some(0.0), "{line}");
    }
}
