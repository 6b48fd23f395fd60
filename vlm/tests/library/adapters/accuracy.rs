//! SigLIP on real pictures, from the folder `VLM_REFERENCE_DATA`. With `--nocapture` they print the tables of the docs.

use std::collections::BTreeMap;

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

/// For each seed, the boxes of at least 32 pixels a side, with the photos dealt at random into halves, for the classes that have two in each.
fn coco(model: &Embedder, seeds: u64) -> Vec<Study> {
    let (root, scratch) = (reference_data("data/coco"), TempDir::new().unwrap());
    let file: Value = vlm::data::files::read_json(&root.join("instances_val2017.json")).unwrap();
    let list = |key: &str| file[key].as_array().unwrap().iter();
    let mut classes = BTreeMap::<_, Vec<_>>::new();
    for (index, photo) in list("images").enumerate() {
        let pixels = vlm::image::open(root.join("val2017").join(photo["file_name"].as_str().unwrap())).unwrap();
        for object in list("annotations").filter(|it| it["image_id"] == photo["id"] && it["iscrowd"] == 0) {
            let [x, y, width, height] = [0, 1, 2, 3].map(|at| object["bbox"][at].as_f64().unwrap() as u32);
            let class =
                list("categories").find(|it| it["id"] == object["category_id"]).unwrap()["name"].as_str().unwrap();
            if width.min(height) >= 32 {
                let name = format!("{}.bmp", object["id"]);
                pixels.crop_imm(x, y, width, height).save(scratch.path().join(&name)).unwrap();
                classes.entry(class).or_default().push((index, name));
            }
        }
    }
    let study = |seed: u64| {
        let (photos, folder) = (list("images").count(), scratch.path().join(seed.to_string()));
        let training = Rng::with_seed(seed).choose_multiple(0..photos, photos / 2);
        for (class, crops) in &classes {
            let halves: (Vec<_>, Vec<_>) = crops.iter().partition(|(photo, _)| training.contains(photo));
            if halves.0.len().min(halves.1.len()) < 2 {
                continue;
            }
            for (half, crops) in [("train", halves.0), ("test", halves.1)] {
                let class = folder.join(half).join(class);
                std::fs::create_dir_all(&class).unwrap();
                crops
                    .iter()
                    .for_each(|(_, name)| std::fs::hard_link(scratch.path().join(name), class.join(name)).unwrap());
            }
        }
        let plan = FewShot::read(folder.join("train")).unwrap().with_test(folder.join("test")).unwrap();
        plan.with_shots(16).with_seeds(1).embed(model, Result::unwrap).unwrap()
    };
    (0..seeds).map(study).collect()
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
fn reference_data_slow_each_method_reaches_its_accuracy() {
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
    let sets = [vec![eurosat(&model, 10)], coco(&model, 10)];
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
