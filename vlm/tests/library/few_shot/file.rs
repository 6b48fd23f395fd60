use std::fs;

use tempfile::TempDir;
use vlm::adapters::Preset;
use vlm::few_shot::FewShot;
use vlm::{Classifier, Precision};

use super::{draw, study};
use crate::common::*;
use crate::reference::assert_close;

fn scores(classifier: &Classifier) -> Vec<f32> {
    let ranked = classifier.rank(&classifier.model().embed_image(picture("45x131.png")).unwrap());
    classifier.labels().iter().map(|label| ranked.iter().find(|it| it.label == label).unwrap().score).collect()
}

fn saved(folder: &TempDir, method: Preset) -> std::path::PathBuf {
    let (train, path) = (draw(&folder.path().join("train"), &[("a", 2), ("b", 1)], 0), folder.path().join("adapter"));
    study(FewShot::read(train).unwrap()).fit(&method).unwrap().save(&path).unwrap();
    path
}

#[test]
fn every_method_is_the_same_after_saving() {
    let folder = TempDir::new().unwrap();
    let study =
        study(FewShot::read(draw(&folder.path().join("train"), &[("a_1", 2), ("é\"", 1), ("c", 3)], 0)).unwrap());
    for method in Preset::ALL {
        let (fitted, path) = (study.fit(method).unwrap(), folder.path().join("adapter.safetensors"));
        fitted.save(&path).unwrap();
        let loaded = exact().load_classifier(&path).unwrap();
        assert_eq!(loaded.labels(), ["a 1", "c", "é\""]);
        assert_eq!(scores(&loaded), scores(&fitted), "{method}");
    }
}

#[test]
fn adapters_of_format_1_give_their_scores() {
    let expected: std::collections::BTreeMap<String, Vec<f32>> =
        vlm::data::files::read_json(&in_crate("tests/stored/adapters-1/scores.json")).unwrap();
    assert_eq!(expected.len(), 3);
    for (name, expected) in expected {
        let classifier = load("siglip").load_classifier(in_crate("tests/stored/adapters-1").join(&name)).unwrap();
        assert_eq!(classifier.labels(), ["a", "b", "c"]);
        assert_close(&name, &scores(&classifier), &expected);
    }
}

#[test]
fn only_the_same_weights_and_preprocessing_are_taken_wherever_they_are() {
    let folder = TempDir::new().unwrap();
    let (path, moved) = (saved(&folder, Preset::Gda), folder.path().join("moved"));
    load("siglip").save(&moved).unwrap();
    exact().precision(Precision::Bf16).load(&moved).unwrap().load_classifier(&path).unwrap();
    assert_mentions(load("siglip2").load_classifier(&path), &["adapter", "fitted for", "siglip2", "other weights"]);

    let tuned = copy_of("siglip");
    let mut bytes = fs::read(tuned.path().join("model.safetensors")).unwrap();
    let last = bytes.len() - 4;
    bytes[last] ^= 1;
    fs::write(tuned.path().join("model.safetensors"), bytes).unwrap();
    assert_mentions(exact().load(tuned.path()).unwrap().load_classifier(&path), &["other weights"]);

    let settings = moved.join("preprocessor_config.json");
    let mut changed: serde_json::Value = vlm::data::files::read_json(&settings).unwrap();
    changed["image_mean"] = [0.1; 3].into();
    fs::write(settings, changed.to_string()).unwrap();
    assert_mentions(exact().load(&moved).unwrap().load_classifier(&path), &["other preprocessing"]);
}

#[test]
fn damaged_later_and_foreign_files_are_errors() {
    let (folder, model) = (TempDir::new().unwrap(), load("siglip"));
    let path = saved(&folder, Preset::Tip);
    let whole = fs::read(&path).unwrap();
    let load_bytes = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        model.load_classifier(&path)
    };
    assert_mentions(load_bytes(&whole[..whole.len() - 1]), &["not a whole adapter"]);
    assert_mentions(model.load_classifier(fixture("siglip/model.safetensors")), &["is not an adapter"]);
    assert_mentions(model.load_classifier(picture("9x7.png")), &["is not an adapter"]);
    let mut later = whole.clone();
    later[whole.windows(10).position(|at| at == br#"format\":1"#).unwrap() + 9] = b'2';
    assert_mentions(load_bytes(&later), &["format 2", "upgrade"]);

    let rng = &mut vlm::compose::Rng::with_seed(0);
    for _ in 0..300 {
        let mut bytes = whole.clone();
        bytes[rng.usize(..whole.len())] = *rng.choice(b"019,\xff\x7f").unwrap();
        if let Ok(classifier) = load_bytes(&bytes) {
            assert_eq!(scores(&classifier).len(), 2);
        }
    }
}

#[test]
fn saving_keeps_a_file_that_is_not_an_adapter() {
    let (folder, model) = (TempDir::new().unwrap(), copy_of("siglip"));
    let weights = model.path().join("model.safetensors");
    assert_mentions(Classifier::load(saved(&folder, Preset::ZeroShot)).unwrap().save(&weights), &["is kept"]);
    assert_eq!(fs::read(weights).unwrap(), fs::read(fixture("siglip/model.safetensors")).unwrap());
}
