use burn::config::Config;
use burn::module::Param;
use burn::tensor::Tensor;
use vlm_core::{Init, Result};

use super::{Adapter, Examples, Method, Schedule};

/// Logistic regression on the pictures' unit vectors. It does not read the prompts.
#[derive(Config, Debug)]
pub struct LinearProbeConfig {
    /// How it is trained. Starting from zero and stopping in time is its only regularisation.
    #[config(default = "Schedule::new(0.3, 200).with_epsilon(1e-3)")]
    pub schedule: Schedule,
}

impl Method for LinearProbeConfig {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        // Pictures share most of their direction, and measuring from their centre leaves what tells them apart.
        let centre = examples.class_means(vlm_core::ops::unit_length(examples.pictures())).mean_dim(0);
        let (init, [classes, _]) = (Init::new(&centre.device(), 0), examples.dims());
        let adapter = |(weights, bias): &(Param<Tensor<2>>, Param<Tensor<1>>)| {
            Adapter::linear(
                weights.val(),
                Some(bias.val() - (weights.val() * centre.clone()).sum_dim(1).squeeze_dim(1)),
            )
        };
        self.schedule.fit((init.constant(examples.dims(), 0.0), init.constant([classes], 0.0)), adapter, examples)
    }
}
