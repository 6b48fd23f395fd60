//! SmolVLM against transformers, on files from the folder `VLM_REFERENCE_DATA`.

use serde::Deserialize;
use vlm::adapters::Aggregation;
use vlm::data::video::Video;
use vlm::{Assistant, DEFAULT_ASSISTANT};

use super::chat;
use crate::common::*;

#[test]
#[ignore = "downloads a model, and needs VLM_REFERENCE_DATA"]
fn reference_data_smolvlm_gives_every_answer() {
    #[derive(Deserialize)]
    struct Row {
        file: String,
        question: String,
        tiles: bool,
        prompt_tokens: usize,
        answer: String,
    }

    let rows: Vec<Row> = vlm::data::files::read_json(&reference_data("reference/smolvlm_answers.json")).unwrap();
    let assistant = exact().load_assistant(DEFAULT_ASSISTANT).unwrap();
    assert_eq!(rows.len(), 7);
    for row in rows {
        let answer = chat(&assistant, 24)
            .with_tiles(row.tiles)
            .show(reference_data(&row.file))
            .unwrap()
            .ask(&row.question)
            .unwrap();
        assert_eq!((answer.prompt_tokens, answer.text), (row.prompt_tokens, row.answer));
    }
}

#[test]
#[ignore = "downloads a model, needs VLM_REFERENCE_DATA and ffmpeg, and takes minutes"]
fn reference_data_slow_freeva_names_as_many_actions_as_pytorch() {
    let sorted = |folder: &std::path::Path| {
        let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    };
    let phrase = |folder: &std::path::PathBuf| {
        let letters = folder.file_name().unwrap().to_str().unwrap().char_indices();
        letters
            .map(|(at, it)| if at > 0 && it.is_uppercase() { format!(" {}", it.to_lowercase()) } else { it.into() })
            .collect()
    };
    let (assistant, classes) = (Assistant::load(DEFAULT_ASSISTANT).unwrap(), sorted(&reference_data("data/ucf101")));
    let choices: Vec<String> = classes.iter().map(phrase).collect();
    let modes = ["s1", "s2", "s3", "d1", "d2"].map(|name| name.parse::<Aggregation>().unwrap());
    let mut right = [0usize; 5];
    for (class, folder) in classes.iter().enumerate() {
        for file in sorted(folder) {
            let clip = assistant.watch(&Video::open(file).unwrap(), 4).unwrap();
            for (right, mode) in right.iter_mut().zip(modes) {
                let mut chat = assistant.chat();
                let ranked = chat
                    .show_clip(&clip.clone().with_aggregation(mode))
                    .unwrap()
                    .choose("What activity is shown? Answer briefly.", &choices);
                *right += usize::from(ranked.unwrap()[0].index == class);
            }
        }
    }
    println!("right of 40, for s1, s2, s3, d1 and d2: {right:?}");
    assert!(right.into_iter().zip([30, 9, 30, 31, 30]).all(|(ours, theirs)| ours.abs_diff(theirs) <= 2));
}
