use std::fs;

use tempfile::TempDir;
use vlm::adapters::Preset;
use vlm::few_shot::FewShot;

use super::{draw, study};
use crate::common::*;

#[test]
fn one_call_learns_from_one_picture_of_each_class() {
    let (folder, model) = (TempDir::new().unwrap(), load("siglip"));
    let classes = [("NG_01", 1), ("NG_02", 1), ("OK", 1)];
    let classifier = model.adapt(draw(&folder.path().join("train"), &classes, 0)).unwrap();
    let unseen = model.embed_files([draw(&folder.path().join("test"), &classes, 1)]);
    let labels: Vec<_> = unseen.map(|found| classifier.classify(&found.unwrap().1).label).collect();
    assert_eq!(labels, ["NG 01", "NG 02", "OK"]);
}

#[test]
fn folders_that_make_no_classifier_are_named() {
    let folder = TempDir::new().unwrap();
    let at = |name: &str, classes: &[_]| draw(&folder.path().join(name), classes, 0);
    assert_mentions(FewShot::read(at("empty", &[("a", 1), ("void", 0)])), &["void", "no readable picture"]);
    assert_mentions(FewShot::read(at("single", &[("a", 2), (".git", 1), ("__MACOSX", 1)])), &["single", "one class"]);
    assert_mentions(FewShot::read(folder.path().join("single/a")), &["holds no folder"]);
    assert_mentions(FewShot::read(at("twins", &[("a b", 1), ("a_b", 1)])), &["a_b", "same class"]);

    let good = || FewShot::read(at("good", &[("a", 1), ("b", 1)])).unwrap();
    assert_mentions(good().with_test(at("extra", &[("a", 1), ("new", 1)])), &["new", "training lacks"]);
    assert_mentions(good().describe("c", "a cat"), &["no class \"c\""]);
    assert_mentions(good().with_shots(0).embed(&load("siglip"), drop), &["`shots`"]);
    assert_mentions(
        good().with_test(at("bare", &[("a", 0)])).unwrap().embed(&load("siglip"), drop),
        &["bare", "no readable"],
    );
    let plan = good();
    fs::write(folder.path().join("good/b/0.png"), "").unwrap();
    assert_mentions(plan.embed(&load("siglip"), drop), &["b", "no readable picture of its class"]);
}

#[test]
fn only_drawn_pictures_are_embedded_and_unreadable_ones_are_replaced() {
    let folder = TempDir::new().unwrap();
    let train = draw(&folder.path().join("train"), &[("a", 30), ("b", 1), ("c", 2)], 0);
    for name in ["loose.png", "c/x.png", "c/y.png", "c/z.png"] {
        fs::write(train.join(name), "").unwrap();
    }
    let plan = FewShot::read(&train).unwrap().with_test(draw(&folder.path().join("test"), &[("a", 4)], 1)).unwrap();
    let mut outcomes = Vec::new();
    let study = plan.with_shots(2).with_seeds(1).embed(&load("siglip"), |it| outcomes.push(it)).unwrap();
    assert_eq!(study.classes().collect::<Vec<_>>(), [("a", 2), ("b", 1), ("c", 2)]);
    assert_eq!(outcomes.iter().flatten().count(), 5 + 4);
    assert_mentions(outcomes.remove(0), &["loose.png", "has no class"]);
    assert_mentions(load("siglip").adapt(train), &["loose.png"]);
}

#[test]
fn a_description_stands_for_the_name_in_each_prompt() {
    let (folder, model) = (TempDir::new().unwrap(), load("siglip"));
    let plan = FewShot::read(draw(folder.path(), &[("NG_03", 1), ("sea_lion", 1)], 0)).unwrap();
    let study = study(plan.with_prompts(["see the {}"]).unwrap().describe("NG_03", "dog").unwrap());
    let vector = model.embed_image(picture("9x7.png")).unwrap();
    let [ours, direct] =
        [study.fit(&Preset::ZeroShot), model.classifier(["dog", "sea lion"], "see the {}")].map(Result::unwrap);
    let (ours, direct) = (ours.classify(&vector), direct.classify(&vector));
    assert!((ours.score - direct.score).abs() < 1e-5 && (ours.label == "NG 03") == (direct.label == "dog"));
}

#[test]
fn a_view_is_a_crop_of_at_least_about_half_and_is_mirrored_half_the_time() {
    let model = load("siglip");
    let processor = model.pretrained().image_processor().unwrap();
    let ramp = vlm::image::RgbImage::from_fn(200, 100, |x, _| vlm::image::Rgb([x as u8; 3])).into();
    let rise = |pixels: vlm::compose::Pixels| pixels.values()[pixels.size().width as usize - 1] - pixels.values()[0];
    let (whole, rng) = (rise(processor.prepare(&ramp).unwrap()), &mut vlm::compose::Rng::with_seed(0));
    let shares: Vec<f32> = (0..100).map(|_| rise(processor.prepare_augmented(&ramp, rng).unwrap()) / whole).collect();
    assert!(shares.iter().all(|share| (0.6..=1.01).contains(&share.abs())), "{shares:?}");
    assert!(shares.iter().any(|share| share.abs() < 0.75));
    assert!((35..65).contains(&shares.iter().filter(|&&share| share < 0.0).count()));
}
