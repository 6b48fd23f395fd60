//! SmolVLM against transformers, on files from the folder `VLM_REFERENCE_DATA`.

use serde::Deserialize;
use vlm::eval::video_qa::{ACTIVITY_QUESTION, QuestionSet, VideoQa};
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
    let clips = QuestionSet::from_classes(&reference_data("data/ucf101"), ACTIVITY_QUESTION).unwrap();
    let settings = VideoQa { frames: vec![4], ..VideoQa::default() };
    let report = settings.run(&Assistant::load(DEFAULT_ASSISTANT).unwrap(), &clips, |_| {}).unwrap();
    let right: Vec<_> = report.results.iter().map(|row| row.right).collect();
    assert_eq!((report.videos, right.len()), (40, 5));
    println!("right of 40, for s1, s2, s3, d1 and d2: {right:?}");
    assert!(right.into_iter().zip([30, 9, 30, 31, 30]).all(|(ours, theirs)| ours.abs_diff(theirs) <= 2));
}
