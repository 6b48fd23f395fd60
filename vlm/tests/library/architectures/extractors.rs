//! Faster R-CNN and SlowFast against their reference code, and the file of features; see `scripts/fixtures/extractors.py`.

use std::path::Path;

use tempfile::TempDir;
use vlm::compose::*;
use vlm::eval::exam::{Exam, Subject};
use vlm::extract::{Extraction, Selecting};
use vlm::recipe::{Format, Recipe, Seen, SourceConfig};

use crate::common::*;
use crate::reference::{Reference, assert_close};
use crate::training::write;

fn pattern(frames: usize, [width, height]: [f32; 2]) -> Tensor<4> {
    let size = Size { width: width as u32, height: height as u32 };
    let frame = |t| {
        Pixels::from_fn(size, |c, y, x| {
            ((t * 31 + c * 17 + (y / 3).pow(2) * 5 + x / 2 * (y / 7 + 3) + x * x / 11) % 97) as f32 / 48.0 - 1.0
        })
    };
    Pixels::stack(&(0..frames).map(frame).collect::<Vec<_>>(), &host()).unwrap()
}

fn assert_matches(folder: &Path, [detector, motion]: [&str; 2]) {
    let reference = Reference::read(&folder.join("extractors.safetensors"));
    let (network, processor) = FasterRcnn::from_weights(&folder.join(detector), &host()).unwrap();
    let input = Visual::Pixels(pattern(1, reference.values("sides").try_into().unwrap()));
    let found = pack(network, Precision::F32).detect(&input, 0.0).unwrap();
    let ours: Vec<_> =
        found.iter().map(|it| [&[it.class as f32, it.distribution[it.class]][..], &it.corners].concat()).collect();
    // Objects of nearly one score may change places.
    let theirs = reference.values("objects");
    let worst = theirs
        .chunks(6)
        .map(|wanted| ours.iter().map(|own| distance(own, wanted)).fold(1.0, f32::min))
        .fold(0.0, f32::max);
    assert!((ours.len(), theirs.len()) == (100, 600) && worst < 1e-4, "{} objects, off by {worst}", ours.len());

    // Here a picture is scaled as bytes, in two passes that each round.
    let pixels = processor.images.prepare(&picture("227x224.png").into()).unwrap();
    assert_eq!([pixels.size().width as f32, pixels.size().height as f32][..], reference.values("size"));
    let levels: Vec<_> = pixels.values().iter().copied().step_by(9973).collect();
    assert!(distance(&levels, &reference.values("levels")) <= 1.0 / 255.0 / 0.224);

    let ((network, _), clip) =
        (SlowFast::from_weights(&folder.join(motion), &host()).unwrap(), reference.values("clip"));
    reference.assert_matches(
        "motion",
        pack(network, Precision::F32).features(pattern(clip[0] as usize, [clip[1]; 2])).unwrap(),
    );
}

#[test]
fn tiny_extractors_match_torchvision_and_pytorchvideo() {
    assert_matches(&fixture(""), ["faster-rcnn.safetensors", "slow-fast.safetensors"]);
    assert_mentions(
        FasterRcnn::from_weights(&fixture("slow-fast.safetensors"), &host()).map(drop),
        &["slow-fast", "not a Faster"],
    );
    assert_mentions(SlowFast::from_weights(&fixture("texts.json"), &host()).map(drop), &["texts.json", "damaged"]);
}

#[test]
#[ignore = "needs VLM_EXTRACTORS, a folder that `python -m fixtures.extractors` has filled"]
fn slow_full_size_extractors_match_torchvision_and_pytorchvideo() {
    let folder = std::env::var_os("VLM_EXTRACTORS").expect("VLM_EXTRACTORS must name the folder");
    assert_matches(folder.as_ref(), ["faster-rcnn.pth", "slow-fast.pyth"]);
}

fn source(
    folder: &Path,
    features: &str,
    names: &[&str],
) -> vlm::data::Result<Vec<vlm::data::Result<vlm::recipe::Example>>> {
    let lines: String = names
        .iter()
        .map(|name| format!("{{\"image\": \"{name}\", \"question\": \"a\", \"answer\": \"{name}\"}}\n"))
        .collect();
    let mut config = SourceConfig::new(Format::JsonLines, write(folder, "q.jsonl", lines));
    config.features = Some(folder.join(features));
    Ok(config.open()?.examples().collect())
}

#[test]
fn stored_regions_come_back_whole_and_only_their_own_models_take_them() {
    let scratch = TempDir::new().unwrap();
    let (folder, names) = (scratch.path(), ["a/1.png", "b/1.png", "b/2.png"]);
    for (name, own) in names.iter().zip(["448x224.png", "45x131.png", "227x224.png"]) {
        write(folder, &format!("photos/{name}"), std::fs::read(picture(own)).unwrap());
    }
    write(folder, "photos/torn.jpg", "no");
    let drawings = folder.join("drawn");
    for (model, file) in [("detr", "detr.tsv"), ("faster-rcnn.safetensors", "rcnn.tsv")] {
        let (detector, mut skipped) = (exact().load_detector(fixture(model)).unwrap(), Vec::new());
        let selecting = Selecting { most: 5, threshold: 0.0, drawings: Some(&drawings) };
        let stored =
            Extraction::new(folder.join("photos"))
                .store_regions(&detector, selecting, folder.join(file), |it| skipped.extend(it.err()));
        assert!(stored.unwrap() == 3 && skipped.len() == 1 && skipped[0].to_string().contains("torn.jpg"));
        let found = detector.clone().with_threshold(0.0).detect(picture("45x131.png")).unwrap().best(5);
        let mut examples = source(folder, file, &["photos/b/1.png", "2", "a/2.png", "1.png"]).unwrap();
        assert_mentions(examples.pop().unwrap(), &["several lines"]);
        assert_mentions(examples.pop().unwrap(), &["no line"]);
        let (example, regions) = (examples[0].as_ref().unwrap(), found.regions());
        let Some(Seen::Regions(read)) = &example.seen else { panic!() };
        assert_close("the boxes", read.boxes.as_flattened(), regions.boxes.as_flattened());
        assert_eq!((&read.features, read.boxes.len(), &example.tags), (&regions.features, 5, &Some(found.tags())));
        assert_eq!(
            (example.fields.get(), example.extractor.as_deref()),
            (Some(&found.class_scores()), Some(&*detector.extractor().unwrap()))
        );
        assert!(
            examples[1].is_ok()
                && std::fs::read_to_string(drawings.join("b/1.png.svg")).unwrap().matches("<rect").count() == 5
        );
    }

    let train = |start: &str, features: &str, out: &str| {
        source(folder, features, &names).unwrap();
        let text = format!(
            "[model]\n{start}\n[[data]]\nformat = 'jsonl'\npath = 'q.jsonl'\npictures = 'photos'\nfeatures = '{features}'\n[train]\nsteps = 2\n[run]\nbatch_size = 3"
        );
        let recipe = Recipe::read(write(folder, "recipe.toml", text))?;
        recipe.train(recipe.run(folder.join(out))?, &exact(), |_| {})
    };
    for preset in ["lxmert", "oscar", "vl-bert"] {
        let start = format!(
            "preset = '{preset}'\nsizes = {{ width = 12, heads = 2, depth = 1 }}\ntokenizer = '{}'",
            fixture("bert").display()
        );
        train(&start, "detr.tsv", preset).unwrap();
    }
    train("pretrained = 'lxmert'", "detr.tsv", "again").unwrap();
    assert_mentions(
        train("pretrained = 'lxmert'", "rcnn.tsv", "other"),
        &["features of Faster R-CNN", "those of DETR"],
    );
    let examples: Vec<_> = source(folder, "detr.tsv", &names).unwrap().into_iter().flatten().collect();
    let published = exact().load_predictor(fixture("lxmert")).unwrap();
    assert_mentions(published.predict(Subject::Answers, &examples), &["those of bottom-up attention"]);

    let (detector, table) =
        (exact().load_detector(fixture("detr")).unwrap(), write(folder, "photos/own.tsv", "image\tcaption"));
    assert_mentions(
        Extraction::new(folder).store_regions(&detector, Selecting::default(), table, |_| {}),
        &["own.tsv", "kept"],
    );
    write(folder, "later.tsv", "#vlm-regions 2\tDETR\n");
    assert_mentions(source(folder, "later.tsv", &names), &["later.tsv", "upgrade"]);
    std::fs::remove_file(folder.join("later.tsv")).unwrap();
    assert_mentions(source(folder, ".", &names), &["one extractor"]);
}

#[test]
fn each_window_of_a_video_has_its_appearance_and_then_its_motion() {
    let scratch = TempDir::new().unwrap();
    let (folder, shown) = (scratch.path(), ["9x7.png", "45x131.png"]);
    // Four seconds, with a cut in the middle.
    (0..100).for_each(|at| {
        _ = write(folder, &format!("clips/cut/{at}.png"), std::fs::read(picture(shown[at / 51])).unwrap())
    });
    let extractor = exact().load_window_extractor(fixture("resnet"), fixture("slow-fast.safetensors")).unwrap();
    assert_eq!(
        Extraction::new(folder.join("clips"))
            .store_windows(&extractor, folder.join("clips.tsv"), |it| _ = it.unwrap())
            .unwrap(),
        1
    );
    let Some(Seen::Regions(read)) = source(folder, "clips.tsv", &["cut"]).unwrap().remove(0).unwrap().seen else {
        panic!()
    };
    assert_eq!((read.width, &read.boxes[..]), (28 + 128 + 64, &[[0.0, 0.0, 0.5, 1.0], [0.5, 0.0, 1.0, 1.0]][..]));

    let lines = [
        r#"{"video": "cut", "start": 2.5, "end": 9, "value": 1}"#,
        r#"{"video": "cut", "start": 5, "end": 9, "value": 1}"#,
        r#"{"video": "cut", "start": 1, "value": 1}"#,
    ];
    let mut config = SourceConfig::new(Format::JsonLines, write(folder, "spans.jsonl", lines.join("\n")));
    config.features = Some(folder.join("clips.tsv"));
    let [within, beyond, open] = config.open().unwrap().examples().collect::<Vec<_>>().try_into().unwrap();
    let Some(Seen::Regions(part)) = within.unwrap().seen else { panic!() };
    assert_eq!((&part.features[..], &part.boxes[..]), (&read.features[read.width..], &[[0.0, 0.0, 1.0, 1.0]][..]));
    assert_mentions(beyond, &["no window"]);
    assert_mentions(open, &["only one of"]);

    config.path =
        write(folder, "steps.jsonl", r#"{"video": "cut", "steps": [{"start": 2, "end": 4, "label": "later"}]}"#);
    let text = format!(
        "[model]\npreset = 'uniter'\nsizes = {{ width = 12, heads = 2, depth = 1 }}\ntokenizer = '{}'\n[[objectives]]\nkind = 'frame-classification'\n\
        [[data]]\nformat = 'jsonl'\npath = 'steps.jsonl'\nfeatures = 'clips.tsv'\n[train]\nsteps = 40\nlearning_rate = 0.01\n[run]\nbatch_size = 2",
        fixture("bert").display()
    );
    let recipe = Recipe::read(write(folder, "recipe.toml", text)).unwrap();
    recipe.train(recipe.run(folder.join("model")).unwrap(), &exact(), |_| {}).unwrap();
    let mut model = (exact().load_predictor(folder.join("model")).unwrap(), Subject::Frames);
    assert_eq!(
        Exam::new(Subject::Frames, config.open().unwrap()).run(&mut model, drop).unwrap().scores["frame_accuracy"],
        100.0
    );

    let (resnet, images) = ResNet::pretrained(fixture("resnet"), &host()).unwrap();
    let (slow_fast, clips) = SlowFast::from_weights(&fixture("slow-fast.safetensors"), &host()).unwrap();
    let still = |images: &ImageProcessor, name, count| {
        Pixels::stack(std::iter::repeat_n(&images.prepare(&picture(name).into()).unwrap(), count), &host()).unwrap()
    };
    for (own, name) in read.features.chunks(read.width).zip(shown) {
        let appearance = resnet.encode(&Visual::Pixels(still(&images, name, 1)), None).unwrap().mean();
        assert_close("its appearance", &own[..28], &crate::reference::values(appearance));
    }
    let motion = slow_fast.features(still(&clips.images, shown[0], 32)).unwrap();
    assert_close("its motion", &read.features[28..read.width], &crate::reference::values(motion));
}
