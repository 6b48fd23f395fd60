use burn::config::Config;
use burn::module::Param;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use vlm_core::{Error, Init, Result};

use super::{Adapter, Examples, Method, Schedule, ZeroShot};

/// CLIP-Adapter: mixes each picture's vector with a small network's output, then compares it with the prompts.
#[derive(Config, Debug)]
pub struct ClipAdapterConfig {
    /// The network's share in the mix.
    #[config(default = 0.2)]
    pub adapted_weight: f32,
    /// How many times narrower the network is inside.
    #[config(default = 4)]
    pub reduction: usize,
    /// How it is trained. Its authors released no settings.
    #[config(default = "Schedule::new(1e-3, 100)")]
    pub schedule: Schedule,
}

#[derive(Debug, Clone)]
pub(crate) struct Bottleneck {
    /// `[width, inner]`.
    pub down: Tensor<2>,
    /// `[inner, width]`.
    pub up: Tensor<2>,
    pub share: f32,
}

impl Bottleneck {
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        relu(relu(x.clone().matmul(self.down.clone())).matmul(self.up.clone())) * self.share + x * (1.0 - self.share)
    }
}

impl Method for ClipAdapterConfig {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        Error::check_range("adapted_weight", self.adapted_weight, 0.0..=1.0)?;
        Error::check_sizes(&[("reduction", self.reduction)])?;
        let ([_, width], zero_shot) = (examples.dims(), ZeroShot.fit(examples)?);
        let (inner, init) =
            (width.div_ceil(self.reduction), &mut Init::new(&zero_shot.weights.device(), self.schedule.seed));
        let layers =
            [[width, inner], [inner, width]].map(|shape| init.random(shape, (2.0 / (width + inner) as f32).sqrt()));
        let adapter = |[down, up]: &[Param<Tensor<2>>; 2]| Adapter {
            bottleneck: Some(Bottleneck { down: down.val(), up: up.val(), share: self.adapted_weight }),
            ..zero_shot.clone()
        };
        self.schedule.fit(layers, adapter, examples)
    }
}
