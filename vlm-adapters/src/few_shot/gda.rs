use burn::config::Config;
use burn::tensor::Tensor;
use vlm_core::ops::unit_length;
use vlm_core::{Error, Result, indices};

use super::solve::solve;
use super::{Adapter, Examples, Method, ZeroShot};

/// Gaussian discriminant analysis, on top of zero-shot. It needs no training. With one picture a
/// class there is no spread to measure, and it is zero-shot.
#[derive(Config, Debug)]
pub struct GdaConfig {
    /// The discriminant's weight beside zero-shot.
    #[config(default = 1.0)]
    pub weight: f32,
}

impl Method for GdaConfig {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        Error::check_range("weight", self.weight, 0.0..=1e6)?;
        let (zero_shot, pictures, [_, width]) =
            (ZeroShot.fit(examples)?, unit_length(examples.pictures()), examples.dims());
        let (device, means) = (pictures.device(), examples.class_means(pictures.clone()));
        let offsets = pictures - means.clone().select(0, indices(examples.labels().iter().copied(), &device));
        let spread = offsets.clone().square().sum().into_scalar::<f32>() / (examples.labels().len() - 1) as f32;
        // Copies of one picture differ by rounding alone.
        if spread < 1e-10 {
            return Ok(zero_shot);
        }
        let scatter = offsets.clone().transpose().matmul(offsets) / spread + Tensor::eye(width, &device);
        let weights = solve(scatter, means.clone()) / spread * (width as f32 * self.weight);
        let bias = (weights.clone() * means).sum_dim(1).squeeze_dim(1) / -2.0;
        Ok(Adapter::linear(zero_shot.weights + weights, Some(bias)))
    }
}
