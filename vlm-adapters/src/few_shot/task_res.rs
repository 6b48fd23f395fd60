use burn::config::Config;
use burn::module::Param;
use burn::tensor::Tensor;
use vlm_core::{Init, Result};

use super::{Adapter, Examples, Method, Schedule};

/// TaskRes: adds a learned residual to each class's prompt.
#[derive(Config, Debug)]
pub struct TaskResConfig {
    /// The factor on the residual.
    #[config(default = 0.5)]
    pub residual_weight: f32,
    /// How it is trained. The paper takes 100 epochs up to four shots.
    #[config(default = "Schedule::new(2e-3, 200)")]
    pub schedule: Schedule,
}

impl Method for TaskResConfig {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        let prompts = examples.mean_prompts();
        let adapter = |residual: &Param<Tensor<2>>| {
            Adapter::cosine(residual.val() * self.residual_weight + prompts.clone(), examples.scale())
        };
        self.schedule.fit(Init::new(&prompts.device(), 0).constant(examples.dims(), 0.0), adapter, examples)
    }
}
