//! Published encoders and a detector against transformers. These download 1.3 GB, so they run only with `--ignored`.

use std::path::PathBuf;

use vlm::Detector;
use vlm::compose::*;
use vlm::data::files::read_json;

use crate::common::*;
use crate::reference::{Reference, values};

/// Each precision, with the least cosine to transformers in f32.
const PRECISIONS: [(Precision, f32); 2] = [(Precision::F32, 0.9999), (Precision::Auto, 0.999)];

fn reference() -> Reference {
    Reference::read(&in_crate("tests/published/backbones.safetensors"))
}

fn photos() -> [PathBuf; 5] {
    ["astronaut", "cat", "coffee", "galaxies", "rocket"]
        .map(|name| in_crate(&format!("../examples/retrieval/photos/{name}.jpg")))
}

#[track_caller]
fn assert_aligned(name: &str, ours: &[f32], expected: &[f32], least: f32) {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let cosine = dot(ours, expected) / (dot(ours, ours) * dot(expected, expected)).sqrt();

    assert!(ours.len() == expected.len() && cosine >= least, "{name}: {cosine} is below {least}");
}

/// The first token, a second one, and the mean of all.
#[track_caller]
fn assert_rows(reference: &Reference, key: &str, tokens: &Tokens, second: usize, least: f32) {
    let token = |at| values(tokens.values().narrow(1, at, 1));
    let expected = reference.values(key);
    for (ours, expected) in
        [token(0), token(second), values(tokens.mean())].iter().zip(expected.chunks(tokens.dims()[2]))
    {
        assert_aligned(key, ours, expected, least);
    }
}

#[test]
#[ignore = "downloads models"]
fn vit_dinov2_and_resnet_match_transformers() {
    let (reference, device) = (reference(), Device::flex());
    for (owner, name, second) in
        [("google", "vit-base-patch16-224", 196), ("facebook", "dinov2-small", 256), ("microsoft", "resnet-50", 24)]
    {
        for (precision, least) in PRECISIONS {
            let (encoder, processor) = AnyVision::pretrained(format!("{owner}/{name}"), &device).unwrap();
            let encoder = pack(encoder, precision);
            for (index, photo) in photos().iter().take(3).enumerate() {
                let pixels = Pixels::stack([&processor.prepare(&photo.into()).unwrap()], &device).unwrap();
                let tokens = encoder.encode(&Visual::Pixels(pixels), None).unwrap();
                assert_rows(&reference, &format!("{name}/{index}"), &tokens, second, least);
            }
        }
    }
}

#[test]
#[ignore = "downloads models"]
fn bert_and_minilm_match_transformers() {
    let (reference, texts) = (reference(), read_json::<Vec<String>>(&in_crate("tests/published/texts.json")).unwrap());
    for (owner, name) in [("google-bert", "bert-base-uncased"), ("sentence-transformers", "all-MiniLM-L6-v2")] {
        for (precision, least) in PRECISIONS {
            let (encoder, processor) = TextTransformer::pretrained(format!("{owner}/{name}"), &Device::flex()).unwrap();
            let encoder = pack(encoder, precision);
            for (index, text) in texts.iter().enumerate() {
                let (key, prepared) = (format!("{name}/{index}"), processor.prepare(text).unwrap());
                assert!(
                    prepared.ids.iter().map(|&id| id as f32).eq(reference.values(&format!("{key}/ids"))),
                    "{text:?}"
                );
                let tokens = encoder.encode(&TokenIds::stack([&prepared]).unwrap()).unwrap();
                assert_rows(&reference, &key, &tokens, prepared.ids.len() - 1, least);
            }
        }
    }
}

#[test]
#[ignore = "downloads a model"]
fn detr_finds_what_transformers_finds() {
    let (reference, detector) = (reference(), Detector::load("facebook/detr-resnet-50").unwrap());
    for (index, photo) in photos().iter().enumerate() {
        let key = |what| format!("detr-resnet-50/{index}/{what}");
        let [labels, scores, boxes, features] = ["labels", "scores", "boxes", "features"]
            .map(|what| if reference.has(&key(what)) { reference.values(&key(what)) } else { Vec::new() });
        let found = detector.detect(photo).unwrap().objects;
        assert_eq!(found.len(), labels.len(), "{photo:?}");
        for (at, corners) in boxes.chunks(4).enumerate() {
            let ours = found.iter().find(|object| distance(&object.corners, corners) < 0.05).expect("the box is found");
            assert!(
                ours.class as f32 == labels[at] && (ours.score - scores[at]).abs() < 1e-3,
                "{} {}",
                ours.label,
                ours.score
            );
            assert_aligned(&key("features"), &ours.feature, &features[at * 256..][..256], 0.9999);
        }
    }
}
