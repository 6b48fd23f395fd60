use tempfile::TempDir;
use vlm::adapters::Aggregation;
use vlm::assistant::{Montage, VideoOptions};
use vlm::compose::{Tensor, host};
use vlm::data::video::sample_frames;

use super::{FAMILIES, load, write_frames};
use crate::common::*;
use crate::reference::values;

#[test]
fn frames_are_sampled_as_published() {
    for (count, expected) in
        [(100, &[12, 37, 62, 86][..]), (11, &[1, 3, 6, 9]), (4, &[0, 1, 2, 2]), (1, &[0]), (0, &[])]
    {
        assert_eq!(sample_frames(count, 4), expected);
    }
}

#[test]
fn each_aggregation_has_the_values_worked_by_hand() {
    let frames = Tensor::<3>::from_floats([[[1, 8], [3, 2], [5, 2]], [[7, 0], [7, 6], [1, 6]]], &host());
    for (name, expected) in [
        ("s1", &[4, 4, 5, 4, 3, 4][..]),
        ("s2", &[3, 4, 5, 4]),
        ("s3", &[3, 4, 5, 4, 4, 4, 5, 4, 3, 4]),
        ("d1", &[1, 8, 3, 2, 5, 2, 7, 0, 7, 6, 1, 6]),
        ("d2", &[3, 8, 7, 6]),
        ("mean:2", &[2, 5, 7, 3]),
        ("max:3", &[5, 8, 7, 6]),
    ] {
        let aggregation: Aggregation = name.parse().unwrap();
        assert_eq!((aggregation.to_string(), 2 * aggregation.length(2, 3)), (name.into(), expected.len()));
        assert_eq!(
            values(aggregation.apply(frames.clone()).unwrap()),
            expected.iter().map(|&it| it as f32).collect::<Vec<_>>(),
            "{name}"
        );
    }
    assert_mentions("max:0".parse::<Aggregation>(), &["no aggregation"]);
    assert_mentions("max:4".parse::<Aggregation>().unwrap().apply(frames), &["`stride` is 4"]);
}

fn folder_of_frames(count: u8) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_frames(folder.path(), count, 0);
    folder
}

#[test]
fn dense_frames_are_the_pictures_one_after_another_in_the_order_of_their_numbers() {
    let (assistant, folder) = (load("llava-qwen"), folder_of_frames(11));
    let (mut video, mut pictures) = (assistant.chat(), assistant.chat());
    video.show_video(&folder, VideoOptions { frames: Some(4), ..VideoOptions::default() }).unwrap();
    for index in [1, 3, 6, 9] {
        pictures.show(folder.path().join(format!("frame{index}.png"))).unwrap();
    }
    assert!(distance(&video.logits("what?").unwrap(), &pictures.logits("what?").unwrap()) < 1e-5);
}

#[test]
fn aggregating_before_the_connector_differs_only_where_that_is_not_linear() {
    let folder = folder_of_frames(11);
    for (name, is_linear) in [("smolvlm", true), ("llava", false), ("internvl", false), ("instructblip", false)] {
        let [after, before] = [false, true].map(|before_connector| {
            let mut chat = load(name).chat();
            chat.show_video(
                &folder,
                VideoOptions { aggregation: Some(Aggregation::Both), before_connector, ..VideoOptions::default() },
            )
            .unwrap();
            chat.logits("what?").unwrap()
        });
        assert_eq!(distance(&after, &before) < 1e-4, is_linear, "{name}");
    }
}

#[test]
fn a_video_takes_the_densest_tokens_that_fit_and_too_many_are_an_error() {
    let (assistant, folder) = (load("llava"), folder_of_frames(30));
    let plan = |pictures, frames, aggregation| {
        let mut chat = assistant.chat();
        for _ in 0..pictures {
            chat.show(picture("9x7.png")).unwrap();
        }
        let clip = chat.show_video(&folder, VideoOptions { frames, aggregation, ..VideoOptions::default() });
        clip.map(|clip| (clip.frames().len(), clip.aggregation()))
    };
    assert_eq!(plan(0, None, None).unwrap(), (8, Aggregation::Dense));
    assert_eq!(plan(0, Some(24), None).unwrap(), (24, Aggregation::D2));
    assert!(matches!(plan(14, None, None).unwrap(), (1..8, Aggregation::D2)));
    assert_mentions(plan(0, Some(30), Some(Aggregation::Dense)), &["480 of them", "reads 400", "fewer frames"]);
    assert_mentions(plan(0, None, "max:17".parse().ok()), &["shorter stride"]);

    let (mut chat, question) = (assistant.chat(), "q ".repeat(140));
    let clip = chat.show_video(&folder, VideoOptions { question: &question, ..VideoOptions::default() }).unwrap();
    assert!(clip.aggregation() == Aggregation::D2 && chat.ask(&question).is_ok());
}

#[test]
fn every_family_reads_as_many_tokens_as_it_counts_under_every_aggregation() {
    for name in FAMILIES {
        let assistant = load(name);
        let (model, side) = (assistant.model(), assistant.model().vision.image_size());
        let frames = model.look(Tensor::ones([3, 3, side, side], &host())).unwrap();
        for (aggregation, before_connector) in
            Aggregation::PUBLISHED.into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let montage = Montage { aggregation, before_connector };
            assert_eq!(model.tokens(frames.clone(), montage, None).unwrap().dims(), [model.length(3, montage), 18]);
        }
    }
}
