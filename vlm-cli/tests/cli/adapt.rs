use std::fs;

use tempfile::TempDir;
use vlm::image::{Rgb, RgbImage};

use crate::common::*;

/// `train` has the given numbers of red and of blue pictures, and `test` two of each.
fn workspace(counts: [u8; 2]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (set, counts, first) in [("train", counts, 0), ("test", [2; 2], 40)] {
        for (class, count, channel) in [("NG_03", counts[0], 0), ("blue_things", counts[1], 2)] {
            let class = folder.path().join(set).join(class);
            fs::create_dir_all(&class).unwrap();
            for index in first..first + count {
                let colour = Rgb([0, 1, 2].map(|at| if at == channel { 255 } else { index }));
                RgbImage::from_pixel(9, 9, colour).save(class.join(format!("{index}.png"))).unwrap();
            }
        }
    }
    folder
}

fn with_model(folder: &TempDir, model: &str, arguments: &str) -> Run {
    run(vlm(folder.path(), arguments).arg("--model").arg(fixture(model)))
}

#[test]
fn adapt_compares_the_methods_and_classify_finds_the_adapters_model() {
    let folder = workspace([25, 5]);
    let arguments = "adapt --train train --test test --describe NG_03=rust --out a.safetensors --html a.html --json";
    let report = with_model(&folder, "siglip", arguments).expect(0, &["saved the auto adapter"]).json();
    let results = report["results"].as_array().unwrap();
    let methods: Vec<_> = results.iter().map(|result| result["method"].as_str().unwrap()).collect();
    assert_eq!(methods.join(" "), "zero-shot linear-probe tip tip-trained clip-adapter task-res gda graph auto");
    assert_eq!((&results[8]["accuracy"], &results[8]["std"]), (&100.0.into(), &0.0.into()));
    assert!(fs::read_to_string(folder.path().join("a.html")).unwrap().contains("blue things"));

    let classified = run(&mut vlm(folder.path(), "classify test --adapter a.safetensors --json")).expect(0, &[]).json();
    let labels: Vec<_> = classified["results"].as_array().unwrap().iter().map(|result| &result["label"]).collect();
    assert_eq!(labels, ["NG 03", "NG 03", "blue things", "blue things"]);
    with_model(&folder, "clip", "classify test --adapter a.safetensors").expect(1, &["a.safetensors", "other weights"]);
    with_model(&folder, "siglip", "classify test --adapter a.safetensors --labels a,b").expect(2, &[]);
}

#[test]
fn without_a_test_set_it_cross_validates_and_says_where_shots_run_out() {
    let run = with_model(&workspace([4, 2]), "siglip", "adapt --train train --shots 3 --method gda,zero-shot");
    let text = run.expect(0, &["fewer pictures than 3 shots", "blue things (2)"]).stdout;
    assert!(
        text.starts_with("2 classes and 5 pictures to learn from; measured by cross-validation, whose folds learn from 3 of the largest class, over 3 seeds"),
        "{text}"
    );
    assert!(["class, by gda", "precision", "missed by gda"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn one_picture_a_class_gives_an_adapter_and_no_accuracy() {
    let folder = workspace([1, 1]);
    let report =
        with_model(&folder, "siglip", "adapt --train train --out a --html a.html --json").expect(0, &[]).json();
    assert!(report["results"][0]["accuracy"].is_null());
    run(&mut vlm(folder.path(), "classify test --adapter a")).expect(0, &[]);
}

#[test]
fn faults_show_before_a_model_is_loaded() {
    let folder = workspace([1, 1]);
    for (arguments, code, word) in [
        ("--train train/NG_03", 1, "holds no folder"),
        ("--train train --out none/a", 1, "cannot write"),
        ("--train train --html train/NG_03/0.png", 1, "is kept"),
        ("--train train --method best", 2, "task-res"),
        ("--train train --prompt photo", 2, "{}"),
        ("--train train --describe OK=good", 2, "no class"),
        ("--train train --out a.html --html test/../a.html", 2, "one file"),
        ("--train train --shots 0", 2, "--shots"),
    ] {
        run(&mut vlm(folder.path(), &format!("adapt {arguments}"))).expect(code, &[word]);
    }
}
