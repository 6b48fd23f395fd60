//! SigLIP on real pictures, from the folder `VLM_REFERENCE_DATA`. With `--nocapture` they print the tables of the docs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use vlm::adapters::Preset;
use vlm::compose::Rng;
use vlm::few_shot::{FewShot, Study};
use vlm::{DEFAULT_MODEL, Embedder};

use crate::common::reference_data;

const SHOTS: [usize; 5] = [1, 2, 4, 8, 16];

fn eurosat(model: &Embedder, seeds: u32) -> Study {
    let plan = FewShot::read(reference_data("data/eurosat/train")).unwrap().with_seeds(seeds);
    let plan = plan.with_prompts(["a centered satellite photo of {}."]).unwrap();
    plan.with_test(reference_data("data/eurosat/test")).unwrap().embed(model, Result::unwrap).unwrap()
}

/// Every box of at least 32 pixels a side, with the photos dealt at random into halves, for the classes that have two in each.
fn coco(model: &Embedder, seed: u64) -> Study {
    let root = reference_data("data/coco");
    let file: Value = vlm::data::files::read_json(&root.join("instances_val2017.json")).unwrap();
    let list = |key: &str| file[key].as_array().unwrap().iter();
    let text = |key, id: &Value, field: &str| list(key).find(|it| it["id"] == *id).unwrap()[field].as_str().unwrap();
    let training: BTreeSet<_> = Rng::with_seed(seed)
        .choose_multiple(list("images").map(|it| it["id"].as_u64()), list("images").count() / 2)
        .into_iter()
        .collect();
    let mut classes = BTreeMap::<_, [Vec<_>; 2]>::new();
    for object in list("annotations").filter(|it| it["iscrowd"] == 0) {
        let corners = [0, 1, 2, 3].map(|at| object["bbox"][at].as_f64().unwrap() as u32);
        if corners[2].min(corners[3]) >= 32 {
            let half = usize::from(training.contains(&object["image_id"].as_u64()));
            let class = classes.entry(text("categories", &object["category_id"], "name")).or_default();
            class[half].push((text("images", &object["image_id"], "file_name"), corners));
        }
    }
    let folder = TempDir::new().unwrap();
    for (class, halves) in classes.iter().filter(|(_, halves)| halves.iter().all(|half| half.len() >= 2)) {
        for (half, crops) in ["test", "train"].into_iter().zip(halves) {
            let class = folder.path().join(half).join(class);
            std::fs::create_dir_all(&class).unwrap();
            for (index, &(photo, [x, y, width, height])) in crops.iter().enumerate() {
                let photo = vlm::image::open(root.join("val2017").join(Path::new(photo))).unwrap();
                photo.crop_imm(x, y, width, height).save(class.join(format!("{index}.bmp"))).unwrap();
            }
        }
    }
    let plan = FewShot::read(folder.path().join("train")).unwrap().with_test(folder.path().join("test")).unwrap();
    plan.with_shots(16).with_seeds(1).embed(model, Result::unwrap).unwrap()
}

fn accuracy(studies: &[Study], method: Preset, shots: usize) -> f64 {
    let each = studies.iter().map(|study| study.evaluate_at(&method, shots).unwrap().unwrap().accuracy);
    each.sum::<f64>() / studies.len() as f64
}

/// The least accuracy at 1, 4 and 16 shots: about 2.5 points under PyTorch's on the same draws, or else 10 above zero-shot at 16.
fn floors(method: Preset) -> [f64; 3] {
    match method {
        Preset::ZeroShot => [43.4; 3],
        Preset::Graph => [63.0, 75.5, 84.0],
        Preset::TaskRes => [56.3, 68.9, 75.3],
        Preset::Tip => [48.0, 57.6, 69.3],
        Preset::Gda => [43.4, 74.8, 84.1],
        Preset::LinearProbe => [60.0, 75.0, 82.0],
        _ => [0.0, 0.0, 55.9],
    }
}

#[test]
#[ignore = "downloads a model, and needs VLM_REFERENCE_DATA"]
fn reference_data_each_method_reaches_its_accuracy() {
    let study = [eurosat(&Embedder::load(DEFAULT_MODEL).unwrap(), 3)];
    let mut shortfalls = Vec::new();
    for method in Preset::compared() {
        let row = [1, 4, 16].map(|shots| accuracy(&study, method, shots));
        println!("{method:14} {row:.1?}");
        shortfalls
            .extend(row.into_iter().zip(floors(method)).filter(|(ours, floor)| ours < floor).map(|it| (method, it)));
    }
    assert_eq!(shortfalls, []);
}

#[test]
#[ignore = "downloads a model, needs VLM_REFERENCE_DATA, and takes minutes"]
fn reference_data_slow_auto_is_best_on_average_and_never_far_behind() {
    let model = Embedder::load(DEFAULT_MODEL).unwrap();
    let sets = [vec![eurosat(&model, 10)], (0..10).map(|seed| coco(&model, seed)).collect()];
    let mut rows = BTreeMap::new();
    for &method in Preset::ALL {
        let row = sets.each_ref().map(|studies| SHOTS.map(|shots| accuracy(studies, method, shots)));
        println!("{method:14} {row:.1?}");
        rows.insert(method.name(), row.map(|row| [row[0], row[2], row[4]]).concat());
    }
    let auto = rows.remove("auto").unwrap();
    for (name, row) in rows {
        assert!(auto.iter().sum::<f64>() > row.iter().sum(), "{name} has a better average");
        assert!(auto.iter().zip(row).all(|(auto, other)| auto + 2.0 >= other), "{name} is far ahead somewhere");
    }
}
