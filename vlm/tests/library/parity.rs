//! Tiny checkpoints with random weights against transformers.

use vlm::burn::tensor::{Device, Tensor, TensorData};
use vlm::{Embedder, Precision, Towers};

use crate::common::*;

const CHECKPOINTS: [&str; 6] = ["clip", "clip-early", "clip-vision", "siglip", "siglip-text", "siglip2"];

fn assert_matches(model: &Embedder, name: &str, expected: &Expected, tolerance: f32) {
    let images = model.embed_images(expected.images.iter().map(|row| picture(&row.file)));
    for (row, vector) in expected.images.iter().zip(images) {
        let distance = distance(&vector.unwrap(), &row.vector);
        assert!(distance < tolerance, "{name}, {}: {distance}", row.file);
    }
    for (row, vector) in expected.texts.iter().zip(model.embed_texts(expected.texts.iter().map(|row| &row.text))) {
        assert_eq!(ids(model, &row.text), row.ids, "{name}, {:?}", row.text);
        let distance = distance(&vector.unwrap(), &row.vector);
        assert!(distance < tolerance, "{name}, {:?}: {distance}", row.text);
    }
}

#[test]
fn the_tuned_path_matches_transformers() {
    for name in CHECKPOINTS {
        assert_matches(&load(name), name, &expected(name), 1e-4);
    }
}

#[test]
fn bf16_is_near_transformers_and_cannot_be_saved() {
    for name in CHECKPOINTS {
        let model = exact().precision(Precision::Bf16).load(fixture(name)).unwrap();
        assert_eq!(model.precision(), Precision::Bf16);
        assert_matches(&model, name, &expected(name), 2e-2);
        assert_mentions(model.save(tempfile::tempdir().unwrap()), &["rounded", "F32"]);
    }
}

#[test]
fn plain_burn_operations_match_transformers() {
    for name in CHECKPOINTS {
        // No kernel takes a tensor that tracks gradients.
        let model = exact().burn_device(Device::flex().autodiff()).load(fixture(name)).unwrap();
        assert_matches(&model, name, &expected(name), 1e-4);
    }
}

#[test]
fn either_tower_loads_alone_without_the_others_files() {
    for (towers, unneeded) in [(Towers::Image, "tokenizer.json"), (Towers::Text, "preprocessor_config.json")] {
        let folder = copy_of("clip");
        std::fs::remove_file(folder.path().join(unneeded)).unwrap();
        let model = exact().towers(towers).load(folder.path()).unwrap();
        let mut expected = expected("clip");
        if towers == Towers::Image {
            expected.texts.clear();
            assert_mentions(model.embed_text("a cat"), &["no tower for texts"]);
        } else {
            expected.images.clear();
            assert_mentions(model.embed_image(picture("9x7.png")), &["no tower for pictures"]);
        }
        assert_matches(&model, "clip", &expected, 1e-4);
    }
    assert_mentions(exact().towers(Towers::Text).load(fixture("clip-vision")), &["config.json", "no tower for texts"]);
}

#[test]
fn logits_and_label_scores_match_transformers() {
    for name in ["clip", "siglip"] {
        let (model, expected) = (load(name), expected(name));
        let (image, texts) = (&expected.images[0], &expected.texts[..3]);
        let cosine = |text: &ExpectedText| image.vector.iter().zip(&text.vector).map(|(a, b)| a * b).sum::<f32>();
        let logits: Vec<f32> =
            texts.iter().map(|text| expected.scale.unwrap() * cosine(text) + expected.bias.unwrap()).collect();

        let matrix = |rows: Vec<&[f32]>| {
            Tensor::from_data(TensorData::new(rows.concat(), [rows.len(), model.width()]), &Device::flex()) * 3.0
        };
        let similarity = model.pretrained().network().similarity().unwrap();
        let ours =
            similarity.logits(matrix(vec![&image.vector]), matrix(texts.iter().map(|text| &text.vector[..]).collect()));
        assert!(distance(&ours.into_data().iter().collect::<Vec<f32>>(), &logits) < 1e-5);

        let classifier = model.classifier(texts.iter().map(|text| &text.text), "{}").unwrap();
        let predictions = classifier.rank(&model.embed_image(picture(&image.file)).unwrap());
        assert!(predictions.is_sorted_by(|a, b| a.score >= b.score));
        let total: f32 = logits.iter().map(|logit| logit.exp()).sum();
        for (text, logit) in texts.iter().zip(&logits) {
            let prediction = predictions.iter().find(|prediction| prediction.label == text.text).unwrap();
            assert!((prediction.score - logit.exp() / total).abs() < 1e-4);
        }
    }
}
