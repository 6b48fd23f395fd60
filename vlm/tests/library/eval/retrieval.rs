use vlm::data::CaptionedImage;
use vlm::eval::{Recall, retrieval};

use crate::common::*;

#[test]
fn recall_counts_the_best_of_a_pictures_captions() {
    // The gallery's scores are 12, 11, … 1, and its ids are these.
    let ids = [0, 9, 9, 9, 1, 2, 9, 9, 9, 9, 3, 1];
    let gallery: Vec<_> = ids.into_iter().zip((1..=12u8).rev()).map(|(id, score)| (id, [f32::from(score)])).collect();
    let queries = [0, 1, 2, 3, 4].map(|id| (id, [1.0]));
    assert_eq!(Recall::measure(&queries, &gallery), Recall { r1: 20.0, r5: 40.0, r10: 60.0 });
}

#[test]
fn ties_never_favour_the_answer() {
    let items: Vec<_> = (0..6).map(|id| (id, [0.6, 0.8])).collect();
    assert_eq!(Recall::measure(&items, &items), Recall { r1: 0.0, r5: 0.0, r10: 100.0 });
    // Right answers that tie with each other cost nothing.
    assert_eq!(Recall::measure(&items[..1], &[items[0]; 5]).r1, 100.0);
}

#[test]
fn retrieval_searches_distinct_pictures_and_drops_the_captions_of_unreadable_ones() {
    let (model, expected) = (load("siglip"), expected("siglip"));
    let captions = |image: usize| expected.texts[2 * image..][..2].iter().map(|row| row.text.clone()).collect();
    let mut data: Vec<_> =
        (0..4).map(|at| CaptionedImage { file: expected.images[at].file.clone(), captions: captions(at) }).collect();
    data.insert(1, CaptionedImage { file: "absent.jpg".into(), captions: captions(0) });

    let mut errors = Vec::new();
    let report = retrieval(&model, &fixture("pictures"), &data, |outcome| errors.extend(outcome.err())).unwrap();
    assert_eq!((report.images, report.captions, report.skipped), (4, 8, 1));
    assert!(errors.len() == 1 && errors[0].to_string().contains("absent.jpg"));

    let images: Vec<_> = expected.images[..4].iter().map(|row| &row.vector).enumerate().collect();
    let texts: Vec<_> = expected.texts.iter().enumerate().map(|(at, row)| (at / 2, &row.vector)).collect();
    assert_eq!(report.text_to_image, Recall::measure(&texts, &images));
    assert_eq!(report.image_to_text, Recall::measure(&images, &texts));
}
