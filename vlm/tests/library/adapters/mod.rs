//! Few-shot methods.

mod accuracy;
mod graph;
mod methods;
mod ridge;

use vlm::adapters::*;
use vlm::compose::{Device, Rng, Tensor};

use crate::reference::values;

type Classes = Vec<Vec<Vec<f32>>>;

/// Vectors that share most of their direction, as a model's do, around a centre for each class.
fn clusters(counts: &[usize], width: usize, seed: u64) -> Classes {
    let noise = &mut Rng::with_seed(seed);
    let class = |(class, &count): (usize, &usize)| {
        let centre = std::iter::repeat_with({
            let mut rng = Rng::with_seed(1000 + class as u64);
            move || 0.5 + 0.6 * (rng.f32() - 0.5)
        });
        let centre: Vec<f32> = centre.take(width).collect();
        (0..count).map(|_| centre.iter().map(|value| value + 0.6 * (noise.f32() - 0.5)).collect()).collect()
    };
    counts.iter().enumerate().map(class).collect()
}

fn examples(prompts: &Classes, pictures: &Classes, scale: f32) -> Examples {
    Examples::new(prompts, pictures, scale, &Device::flex()).unwrap()
}

fn logits(method: &dyn Method, examples: &Examples, pictures: &[Vec<f32>]) -> Vec<f32> {
    values(method.fit(examples).unwrap().logits(matrix(pictures)).unwrap())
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
