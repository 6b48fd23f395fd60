use vlm::compose::{Tensor, TokenIds};
use vlm::core::{Hardware, host};
use vlm::{DeviceChoice, Embedder, Precision};
use vlm_conformance::Outcome;

use crate::common::*;

#[test]
fn every_part_conforms_on_the_cpu() {
    for case in vlm_conformance::cases() {
        let deviation = case.compare(&host()).unwrap();
        assert!(deviation.passes(), "{}: {deviation}", case.name);
    }
}

#[test]
fn the_suite_notices_a_wrong_missing_or_undefined_value() {
    let outcome = |values: &[f32]| {
        let mut outcome = Outcome::default();
        values.iter().for_each(|&value| outcome.push("value", Tensor::<1>::from_floats([value], &host())));
        outcome
    };
    let passes = |values: &[f32]| outcome(values).deviation_from(&outcome(&[1.0, 0.1])).passes();
    assert!(passes(&[1.0005, 0.1]));
    assert!(!passes(&[1.0, 0.1002]) && !passes(&[1.0]) && !passes(&[1.0, f32::NAN]));
    assert!(!outcome(&[]).deviation_from(&outcome(&[])).passes());
}

#[test]
fn choices_are_read_as_they_are_written() {
    for (text, choice) in
        [("auto", DeviceChoice::Auto), ("ndarray", DeviceChoice::NdArray), ("cuda:3", DeviceChoice::Cuda(3))]
    {
        assert_eq!((text.parse::<DeviceChoice>().unwrap(), choice.to_string()), (choice, text.into()));
    }
    assert_eq!("WGPU".parse::<DeviceChoice>().unwrap(), DeviceChoice::Wgpu(0));
    for text in ["gpu", "cpu:0", "cuda:", "wgpu:-1", ""] {
        assert_mentions(text.parse::<DeviceChoice>(), &["is no device", "cuda[:N]"]);
    }
}

#[test]
fn a_device_that_cannot_be_had_is_an_error_that_lists_the_others() {
    for (choice, is_built) in [
        (DeviceChoice::Wgpu(99), cfg!(any(feature = "wgpu", feature = "wgpu-untuned"))),
        (DeviceChoice::Cuda(99), cfg!(feature = "cuda")),
    ] {
        let cause = if is_built { "not on this machine" } else { "--features" };
        assert_mentions(Embedder::options().device(choice).load(fixture("clip")), &[":99", cause, "choose from: cpu"]);
    }
    assert_ne!(Hardware::of(&DeviceChoice::Auto.open().unwrap()), Hardware::Software);
    assert_eq!(Precision::F16.resolve(&host()), Precision::F32);
}

#[test]
fn padding_a_text_keeps_its_words_and_segments() {
    let pair = TokenIds::between(1, [5], 2).followed_by(&TokenIds::between(1, [6], 2));
    let text = TokenIds::stack([&pair, &TokenIds::between(1, [], 2)]).unwrap().padded_to(7);
    assert_eq!((text.dims(), text.row(0), text.row(1)), ([2, 7], &[1, 5, 2, 6, 2][..], &[1, 2][..]));
    assert_eq!(text.words().iter().collect::<Vec<_>>(), [(0, 1), (0, 3)]);
    let segments = text.segments(2, &host()).unwrap().unwrap().into_data();
    assert_eq!(segments.iter::<i64>().take(5).collect::<Vec<_>>(), [0, 0, 0, 1, 1]);
}

/// The lines with one of `words` in the sources of the given folders, as `file: line`.
fn lines_with(folders: &[&str], words: &[&str]) -> Vec<String> {
    let files =
        folders.iter().flat_map(|folder| walkdir::WalkDir::new(in_crate("..").join(folder)).sort_by_file_name());
    let files = files.map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let lines = files.flat_map(|file| {
        let (name, lines) =
            (file.file_name().display().to_string(), vlm::data::files::read_lines(file.path()).unwrap());
        lines
            .into_iter()
            .filter(|line| words.iter().any(|word| line.contains(word)))
            .map(move |line| format!("{name}: {line}"))
    });
    lines.collect()
}

#[test]
fn no_model_loss_or_adapter_names_a_backend() {
    let folders = [
        "vlm-core/src/layers",
        "vlm-encoders/src",
        "vlm-fusion/src",
        "vlm-objectives/src",
        "vlm-adapters/src",
        "vlm-train/src",
        "vlm-models/src",
    ];
    let backends =
        ["flex", "Flex", "wgpu", "Wgpu", "cuda", "Cuda", "ndarray", "NdArray", "Device::default", "Hardware"];
    assert_eq!(lines_with(&folders, &backends), [""; 0]);
    assert!(!lines_with(&["vlm-core/src/device"], &backends).is_empty());
}
