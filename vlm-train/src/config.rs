use burn::config::Config;
use vlm_core::settings::UNSET;
use vlm_core::{Error, Rng, cosine_decay, keyed_rng};

use crate::{Group, LoraConfig};

/// The settings of a [`Trainer`](crate::Trainer).
///
/// # Patterns
///
/// A parameter's path is its fields' names from the trained module down, such as `model.vision.transformer.blocks.0.attention.sublayer.query.weight`.
/// A pattern fits the paths that begin with its names, and `*` stands for any run of names: `model.text`, or `model.vision.*.query`.
#[derive(Config, Debug)]
pub struct TrainConfig {
    /// The number of steps, over which the learning rate decays.
    pub steps: usize,
    /// The highest learning rate. Pretrained weights want about a tenth of the default.
    #[config(default = 3e-4)]
    pub learning_rate: f64,
    /// The share of the steps in which the rate rises from zero.
    #[config(default = 0.1)]
    pub warm_up: f64,
    /// AdamW's decay. It applies to matrices, and not to biases, norms or a temperature.
    #[config(default = 0.01)]
    pub weight_decay: f32,
    /// AdamW's memory of the gradient and of its square.
    #[config(default = "[0.9, 0.98]")]
    pub betas: [f32; 2],
    /// The greatest length of all gradients together; longer ones are scaled down to it.
    #[config(default = "Some(1.0)")]
    pub max_gradient_norm: Option<f32>,
    /// Seeds every random choice.
    #[config(default = 0)]
    pub seed: u64,
    /// Patterns of what is not trained.
    #[config(default = "Vec::new()")]
    pub freeze: Vec<String>,
    /// Parameters with settings of their own. Of several that fit, the last decides.
    #[config(default = "Vec::new()")]
    pub groups: Vec<Group>,
    /// Trains low-rank adapters in place of the weights.
    pub lora: Option<LoraConfig>,
    /// Whether each block is run again in the backward pass, so that only its input is kept meanwhile.
    #[config(default = false)]
    pub recompute: bool,
}

impl TrainConfig {
    /// Its defaults, for [`settings::read`](vlm_core::settings::read).
    pub fn template() -> Self {
        Self::new(UNSET).with_lora(Some(LoraConfig::new(UNSET)))
    }

    /// The learning rate once `done` steps are done: a straight rise, then half a cosine down toward zero.
    pub fn rate_after(&self, done: usize) -> f64 {
        self.learning_rate * self.schedule(done)
    }

    /// What the objectives draw from in that `step`, counted from 1.
    pub fn rng_for(&self, step: usize) -> Rng {
        keyed_rng(self.seed, [step as u64])
    }

    /// The factor on each highest rate.
    pub(crate) fn schedule(&self, done: usize) -> f64 {
        let rising = (self.warm_up * self.steps as f64).round() as usize;
        match done.checked_sub(rising) {
            None => (done + 1) as f64 / rising as f64,
            Some(past) => cosine_decay(past, self.steps - rising),
        }
    }

    /// Checks that each setting is in range.
    ///
    /// # Errors
    ///
    /// If one is not.
    pub fn check(&self) -> vlm_core::Result<()> {
        Error::check_range("steps", self.steps, 1..=1 << 31)?;
        Error::check_range("learning_rate", self.learning_rate, 0.0..=10.0)?;
        Error::check_range("warm_up", self.warm_up, 0.0..=1.0)?;
        Error::check_range("weight_decay", self.weight_decay, 0.0..=10.0)?;
        for group in &self.groups {
            Error::check_range("learning_rate", group.learning_rate.unwrap_or(0.0), 0.0..=10.0)?;
            Error::check_range("weight_decay", group.weight_decay.unwrap_or(0.0), 0.0..=10.0)?;
        }
        self.betas.iter().try_for_each(|&beta| Error::check_range("betas", beta, 0.0..=0.999_999))?;
        self.max_gradient_norm.iter().try_for_each(|&norm| Error::check_range("max_gradient_norm", norm, 1e-9..=1e9))
    }
}
