//! From file to vector on the device that `VLM_TEST_DEVICE` names, which must be in the build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::common::*;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} must be set"))
}

fn rows(path: &Path, width: usize) -> Vec<Vec<f32>> {
    let values = npyz::NpyFile::new(fs::File::open(path).unwrap()).unwrap().into_vec::<f32>().unwrap();
    values.chunks(width).map(Into::into).collect()
}

#[test]
#[ignore = "needs VLM_TEST_DEVICE"]
fn a_tiny_clip_matches_transformers_over_padded_batches_with_a_bad_file() {
    let (folder, expected) = (TempDir::new().unwrap(), read_json(&fixture("clip.json")));
    let on_device = |arguments: &str| {
        let mut command =
            vlm(folder.path(), &format!("{arguments} --precision f32 --device {}", variable("VLM_TEST_DEVICE")));
        run(command.arg("--model").arg(fixture("clip")))
    };
    // More than one batch, and no power of two.
    let pictures: Vec<usize> = (0..75).map(|index| index % expected["images"].as_array().unwrap().len()).collect();
    for (index, &picture) in pictures.iter().enumerate() {
        let source = fixture("pictures").join(expected["images"][picture]["file"].as_str().unwrap());
        fs::copy(source, folder.path().join(format!("{index:03}.png"))).unwrap();
    }
    fs::write(folder.path().join("007-empty.png"), "").unwrap();
    on_device("embed --images . --out pictures.npy").expect(0, &["007-empty.png"]);
    assert_vectors(&folder.path().join("pictures.npy"), "clip", "images", &pictures);

    let texts = expected["texts"].as_array().unwrap().iter().map(|row| row["text"].as_str().unwrap()).enumerate();
    let (chosen, lines): (Vec<_>, Vec<_>) =
        texts.filter(|(_, text)| (1..30).contains(&text.trim().len()) && !text.contains('\n')).take(3).unzip();
    fs::write(folder.path().join("texts.txt"), lines.join("\n")).unwrap();
    on_device("embed --texts texts.txt --out texts.npy").expect(0, &[]);
    assert_vectors(&folder.path().join("texts.npy"), "clip", "texts", &chosen);
}

#[test]
#[ignore = "needs VLM_TEST_DEVICE"]
fn the_device_is_listed_and_timed_and_auto_is_never_software() {
    let (folder, device) =
        (TempDir::new().unwrap(), variable("VLM_TEST_DEVICE").parse::<vlm::DeviceChoice>().unwrap().to_string());
    let report = run(&mut vlm(folder.path(), "devices --json")).expect(0, &[]).json();
    let listed = |name: &str| report["devices"].as_array().unwrap().iter().find(|it| it["device"] == name).unwrap();
    assert_ne!(listed(report["auto"].as_str().unwrap())["hardware"], "software");

    let mut bench = vlm(folder.path(), &format!("bench image --random --batch 1 --seconds 0 --json --device {device}"));
    let line = run(bench.arg("--model").arg(fixture("clip"))).expect(0, &[]).json();
    assert_eq!((&line["device"], &line["precision"]), (&device.as_str().into(), &listed(&device)["precision"]));
}

#[test]
#[ignore = "downloads a model, and needs VLM_TEST_DEVICE and VLM_REFERENCE_DATA"]
fn slow_siglip_matches_the_reference_at_the_default_precision() {
    let (folder, root) = (TempDir::new().unwrap(), PathBuf::from(variable("VLM_REFERENCE_DATA")));
    for (kind, key) in [("images", "file"), ("texts", "text")] {
        let reference = |extension| root.join(format!("reference/siglip_{kind}.{extension}"));
        let listed = read_json(&reference("json"));
        let inputs =
            listed.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).zip(rows(&reference("npy"), 768));
        let (inputs, expected): (Vec<_>, Vec<_>) =
            inputs.filter(|(input, _)| !input.trim().is_empty() && !input.contains('\n')).take(4).unzip();

        let mut command = Command::new(env!("CARGO_BIN_EXE_vlm"));
        command.current_dir(&folder).args(["embed", "--out", "x.npy", "--device", &variable("VLM_TEST_DEVICE")]);
        if kind == "images" {
            command.arg("--images").args(inputs.iter().map(|file| root.join(file)));
        } else {
            fs::write(folder.path().join("texts.txt"), inputs.join("\n")).unwrap();
            command.args(["--texts", "texts.txt"]);
        }
        run(&mut command).expect(0, &[]);
        let cosine =
            |(ours, expected): (Vec<f32>, Vec<f32>)| ours.iter().zip(expected).map(|(a, b)| a * b).sum::<f32>();
        let cosines: Vec<f32> = rows(&folder.path().join("x.npy"), 768).into_iter().zip(expected).map(cosine).collect();
        println!("{kind}: {cosines:?}");
        assert!(cosines.len() == 4 && cosines.iter().all(|&cosine| cosine >= 0.9999));
    }
}
