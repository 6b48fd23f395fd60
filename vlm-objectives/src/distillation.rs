use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::{log_softmax, softmax};
use vlm_core::{Error, Init, Result, Statistic};

/// ALBEF's momentum distillation: part of each target is what a moving average of the model predicts.
#[derive(Config, Debug, Copy, PartialEq)]
pub struct DistillationConfig {
    /// That part, in the end.
    #[config(default = 0.4)]
    pub share: f32,
    /// The steps in which it rises from zero. ALBEF takes its first epoch.
    #[config(default = 10_000)]
    pub ramp_steps: usize,
    /// The share of itself that the average keeps at each step. Where objectives differ, the first decides.
    #[config(default = 0.995)]
    pub momentum: f32,
}

impl DistillationConfig {
    pub(crate) fn init(self, init: &Init) -> Result<Distillation> {
        Error::check_range("share", self.share, 0.0..=1.0)?;
        Error::check_range("momentum", self.momentum, 0.0..=1.0)?;
        Error::check_sizes(&[("ramp_steps", self.ramp_steps)])?;
        Ok(Distillation { steps: Statistic::new(init.constant([1], 0.0)), config: self })
    }
}

#[derive(Module, Debug)]
pub(crate) struct Distillation {
    steps: Statistic<1>,
    #[module(skip)]
    pub config: DistillationConfig,
}

impl Distillation {
    /// Each row's loss on its true target, mixed with its cross-entropy against the teacher. The logits are `[items, classes]`.
    pub fn mix(&self, own: Tensor<1>, logits: Tensor<2>, teacher: Tensor<2>) -> Tensor<1> {
        let steps = self.steps.val();
        if logits.is_tracked() {
            self.steps.propose(steps.clone() + 1.0);
        }
        let share = (steps / self.config.ramp_steps as f32).clamp_max(1.0) * self.config.share;
        let taught = -(softmax(teacher.detach(), 1) * log_softmax(logits, 1)).sum_dim(1).squeeze_dim::<1>(1);
        own.clone() + (taught - own) * share
    }
}
