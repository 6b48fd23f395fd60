use burn::config::Config;
use burn::module::Module;
use burn::optim::{GradientsParams, ModuleOptimizer};
use vlm_core::ops::cross_entropy;
use vlm_core::{AdamW, Error, Result, Rng, cosine_decay, indices};

use super::{Adapter, Examples};

/// How a method's parameters are trained: by Adam, with a rate that falls along a cosine, on a
/// cross-entropy in which every class counts alike.
#[derive(Config, Debug, Copy)]
pub struct Schedule {
    /// The first learning rate.
    pub learning_rate: f64,
    /// Passes over the pictures, each of which takes one of a picture's views.
    pub epochs: usize,
    /// The most pictures in a step.
    #[config(default = 256)]
    pub batch_size: usize,
    /// Adam's floor under the size of a gradient.
    #[config(default = 1e-8)]
    pub epsilon: f32,
    /// Seeds the first weights and the batches.
    #[config(default = 0)]
    pub seed: u64,
}

impl Schedule {
    /// Trains `module`, from which `adapter` makes a classifier, and gives that of the trained one.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or training diverges.
    pub fn fit<M: Module>(&self, module: M, adapter: impl Fn(&M) -> Adapter, examples: &Examples) -> Result<Adapter> {
        Error::check_range("learning_rate", self.learning_rate, 0.0..=1e3)?;
        Error::check_sizes(&[("epochs", self.epochs), ("batch_size", self.batch_size)])?;
        let (pictures, labels, balance) = (examples.pictures(), examples.labels(), examples.balance());
        let adam = AdamW { betas: [0.9, 0.999], epsilon: self.epsilon, weight_decay: 0.0 };
        let (mut module, mut optimizer) = (module.train(), ModuleOptimizer::from(adam));
        let count = labels.len() / examples.views();
        let (mut order, mut rng) = ((0..count).collect::<Vec<_>>(), Rng::with_seed(self.seed));
        for epoch in 0..self.epochs {
            let rate = self.learning_rate * cosine_decay(epoch, self.epochs);
            rng.shuffle(&mut order);
            for batch in order.chunks(self.batch_size) {
                let rows = indices(
                    batch.iter().map(|picture| rng.usize(..examples.views()) * count + picture),
                    &pictures.device(),
                );
                let logits = adapter(&module).forward(pictures.clone().select(0, rows.clone()));
                let losses =
                    cross_entropy(logits, indices(batch.iter().map(|&row| labels[row]), &pictures.device()), 0.0);
                let gradients =
                    GradientsParams::from_grads((losses * balance.clone().select(0, rows)).mean().backward(), &module);
                module = optimizer.step(rate, module, gradients);
            }
        }
        let trained = adapter(&module.valid());
        if trained.forward(pictures.narrow(0, 0, 1)).sum().into_scalar::<f32>().is_finite() {
            return Ok(trained);
        }
        Err(Error::Config { field: "learning_rate", problem: "made training diverge; lower it".into() })
    }
}
