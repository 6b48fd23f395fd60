use burn::module::Module;
use burn::tensor::{Device, Tensor};

use crate::{GradientSums, Result, Rng, accumulate};

/// A sum and the number of its items, kept apart so that means over several batches are exact.
#[derive(Debug, Clone)]
pub struct Mean {
    /// `[1]`.
    pub sum: Tensor<1>,
    /// How many items were summed.
    pub count: usize,
}

impl Mean {
    /// Over all of `items`.
    pub fn of(items: Tensor<1>) -> Self {
        Self { count: items.dims()[0], sum: items.sum() }
    }

    /// Over nothing. Its value is 0, and `backward` on it gives no gradient.
    pub fn empty(device: &Device) -> Self {
        Self { sum: Tensor::zeros([1], device).set_require_grad(device.is_autodiff()), count: 0 }
    }

    /// Over the items of both, outside autodiff.
    fn joined(self, other: Self) -> Self {
        Self { sum: self.sum.without_autodiff() + other.sum.without_autodiff(), count: self.count + other.count }
    }

    /// The mean, `[1]`.
    pub fn value(&self) -> Tensor<1> {
        self.sum.clone() / self.count.max(1) as f32
    }
}

/// What one objective gives for one batch. It stays on the device until someone reads it.
#[derive(Debug, Clone)]
pub struct Loss {
    /// What is minimised.
    pub mean: Mean,
    /// What is only reported, by name.
    pub metrics: Vec<(&'static str, Mean)>,
}

impl Loss {
    /// The metric of that name.
    pub fn metric(&self, name: &str) -> Option<&Mean> {
        self.metrics.iter().find(|(known, _)| *known == name).map(|(_, metric)| metric)
    }

    /// Adds a metric.
    #[must_use]
    pub fn with_metric(mut self, name: &'static str, metric: Mean) -> Self {
        self.metrics.push((name, Mean { sum: metric.sum.without_autodiff(), ..metric }));
        self
    }
}

impl From<Mean> for Loss {
    fn from(mean: Mean) -> Self {
        Self { mean, metrics: Vec::new() }
    }
}

/// One of the [`Losses`].
#[derive(Debug, Clone)]
pub struct Term {
    /// The objective's name.
    pub name: String,
    /// Its factor in the total.
    pub weight: f32,
    /// Its loss and metrics.
    pub loss: Loss,
}

impl Term {
    /// The same objective's over two batches, outside autodiff.
    pub(crate) fn joined(self, other: Self) -> Self {
        let mut metrics = self.loss.metrics;
        for (name, mean) in other.loss.metrics {
            match metrics.iter_mut().find(|(known, _)| *known == name) {
                Some((_, own)) => *own = own.clone().joined(mean),
                None => metrics.push((name, mean)),
            }
        }
        Self { loss: Loss { mean: self.loss.mean.joined(other.loss.mean), metrics }, ..self }
    }
}

/// Every objective's loss on one batch.
#[derive(Debug, Clone)]
pub struct Losses {
    terms: Vec<Term>,
}

impl Losses {
    /// `None` if there is no term.
    pub fn new(terms: Vec<Term>) -> Option<Self> {
        (!terms.is_empty()).then_some(Self { terms })
    }

    /// Each objective's share.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The weighted sum, `[1]`.
    pub fn total(&self) -> Tensor<1> {
        let weighted = self.terms.iter().map(|term| term.loss.mean.value() * term.weight);
        weighted.reduce(Tensor::add).expect("there is a term")
    }
}

/// What a training loop needs.
pub trait Trainable: Module {
    /// What one step reads.
    type Batch: Sync;

    /// The losses on `batch`, with every random choice drawn from `rng`.
    ///
    /// # Errors
    ///
    /// If the batch does not fit.
    fn losses(&self, batch: &Self::Batch, rng: &mut Rng) -> Result<Losses>;

    /// One step's terms and gradients, over `batches` as if they were one. The default [accumulates](accumulate) their [`losses`](Self::losses).
    ///
    /// # Errors
    ///
    /// As [`losses`](Self::losses).
    fn gradients(&self, batches: &[Self::Batch], rng: &mut Rng) -> Result<(Vec<Term>, GradientSums)> {
        let seeds: Vec<_> = batches.iter().map(|_| rng.fork()).collect();
        let terms = |model: &Self, part: usize| Ok(model.losses(&batches[part], &mut seeds[part].clone())?.terms);
        accumulate(self, batches.len(), terms)
    }

    /// Called once before the first step, when what is frozen and what is adapted has been settled.
    fn before_training(&mut self) {}

    /// Called after each step of the optimiser.
    fn after_step(&mut self) {}
}
