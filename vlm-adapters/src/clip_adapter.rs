use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::{Error, Init, Result};

use crate::{Adapter, Examples, Method, Schedule, ZeroShot};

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

#[derive(Module, Debug)]
pub(crate) struct Bottleneck {
    down: Linear,
    up: Linear,
    weight: f32,
}

impl Bottleneck {
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        relu(self.up.forward(relu(self.down.forward(x.clone())))) * self.weight + x * (1.0 - self.weight)
    }
}

impl Method for ClipAdapterConfig {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        Error::check_range("adapted_weight", self.adapted_weight, 0.0..=1.0)?;
        Error::check_sizes(&[("reduction", self.reduction)])?;
        let ([_, width], zero_shot) = (examples.dims(), ZeroShot.fit(examples)?);
        let (inner, init) =
            (width.div_ceil(self.reduction), &mut Init::new(&zero_shot.weights.device(), self.schedule.seed));
        let [down, up] =
            [(width, inner), (inner, width)].map(|(from, to)| LinearConfig::new(from, to).with_bias(false).init(init));
        let adapter = |bottleneck: &Bottleneck| Adapter { bottleneck: Some(bottleneck.clone()), ..zero_shot.clone() };
        self.schedule.fit(Bottleneck { down, up, weight: self.adapted_weight }, adapter, examples)
    }
}
