//! Few-shot methods.

mod eurosat;
mod graph;
mod methods;

use vlm::adapters::*;
use vlm::compose::{Device, Tensor};

fn all_methods() -> [(&'static str, Box<dyn Method>); 8] {
    [
        ("zero-shot", Box::new(ZeroShot)),
        ("graph", Box::new(GraphAdapterConfig::new())),
        ("task-res", Box::new(TaskResConfig::new())),
        ("tip", Box::new(TipAdapterConfig::new())),
        ("tip-trained", Box::new(TipAdapterConfig::trained())),
        ("clip-adapter", Box::new(ClipAdapterConfig::new())),
        ("gda", Box::new(GdaConfig::new())),
        ("linear-probe", Box::new(LinearProbeConfig::new())),
    ]
}

fn matrix(rows: &[Vec<f32>]) -> Tensor<2> {
    Tensor::<1>::from_floats(&rows.concat()[..], &Device::flex()).reshape([rows.len(), rows[0].len()])
}

/// For each class, the percentage of its pictures that are given to it.
fn recalls(adapter: &Adapter, classes: &[Vec<Vec<f32>>]) -> Vec<f32> {
    let recall = |(class, pictures): (usize, &Vec<Vec<f32>>)| {
        let is_right = adapter.logits(matrix(pictures)).unwrap().argmax(1).equal_scalar(class as i32);
        100.0 * is_right.float().mean().into_scalar::<f32>()
    };
    classes.iter().enumerate().map(recall).collect()
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}
