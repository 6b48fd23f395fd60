//! SigLIP on EuroSAT, from the folder `VLM_REFERENCE_DATA`. With `--nocapture` it prints the table of the docs.

use std::path::PathBuf;

use vlm::adapters::*;
use vlm::compose::{Device, Rng};
use vlm::{DEFAULT_MODEL, Embedder};

use super::{all_methods, mean, recalls};
use crate::common::reference_data;

const SHOTS: [usize; 5] = [1, 2, 4, 8, 16];

/// The least accuracy at 4 and 16 shots: within 2.5 points of PyTorch's, or else 10 above zero-shot at 16.
/// One shot has no floor here, since the mean of three draws varies by more than 3 points.
fn floors(method: &str) -> [f32; 2] {
    match method {
        "zero-shot" => [43.4; 2],
        "graph" => [75.5, 84.0],
        "task-res" => [68.9, 75.3],
        "tip" => [57.6, 69.3],
        "gda" => [74.8, 84.1],
        "linear-probe" => [75.0, 82.0],
        _ => [0.0, 55.9],
    }
}

#[test]
#[ignore = "downloads a model, and needs VLM_REFERENCE_DATA"]
fn reference_data_each_method_reaches_its_accuracy() {
    let model = Embedder::load(DEFAULT_MODEL).unwrap();
    let folder = |split: &str| reference_data("data/eurosat").join(split);
    let mut classes: Vec<PathBuf> =
        folder("train").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into()).collect();
    classes.sort();
    let embed = |split| -> Vec<Vec<_>> {
        classes
            .iter()
            .map(|class| model.embed_files([folder(split).join(class)]).map(|it| it.unwrap().1.to_raw()).collect())
            .collect()
    };
    let (train, test) = (embed("train"), embed("test"));
    let prompt =
        |class: &PathBuf| format!("a centered satellite photo of {}.", class.to_str().unwrap().replace('_', " "));
    let prompts: Vec<_> = model.embed_texts(classes.iter().map(prompt)).map(|it| vec![it.unwrap().to_raw()]).collect();
    let scale = model.scale().unwrap();

    let alone =
        |name, weight| (name, Box::new(GraphAdapterConfig::new().with_textual_weight(weight)) as Box<dyn Method>);
    let mut shortfalls = Vec::new();
    for (name, method) in all_methods().into_iter().chain([alone("textual graph", 1.0), alone("visual graph", 0.0)]) {
        let accuracy = |shots: usize, seed| {
            let rng = &mut Rng::with_seed(seed);
            let chosen: Vec<_> =
                train.iter().map(|pictures| rng.choose_multiple(pictures.iter().cloned(), shots)).collect();
            let examples = Examples::new(&prompts, &chosen, scale, &Device::flex()).unwrap();
            mean(&recalls(&method.fit(&examples).unwrap(), &test))
        };
        let row = SHOTS.map(|shots| mean(&[0, 1, 2].map(|seed| accuracy(shots, seed))));
        println!("{name:14} {row:.1?}");
        shortfalls.extend(
            [row[2], row[4]].into_iter().zip(floors(name)).filter(|(ours, floor)| ours < floor).map(|it| (name, it)),
        );
    }
    assert_eq!(shortfalls, []);
}
