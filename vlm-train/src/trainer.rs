use burn::module::{ModuleVisitor, Param, ParamGroup};
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::tensor::{Gradients, Tensor};
use vlm_core::{AdamW, Rng, Trainable, is_rounded, parameters};

use crate::{Error, Report, Result, TrainConfig};

/// Trains a model with AdamW, a warm-up and cosine decay, and clipping of all gradients together.
pub struct Trainer<'a, M> {
    model: M,
    config: TrainConfig,
    optimizer: ModuleOptimizer,
    rng: Rng,
    done: usize,
    on_step: Box<dyn FnMut(&Progress) + 'a>,
}

/// What one step did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Progress {
    /// Its number, from 1.
    pub step: usize,
    /// The weighted sum of the losses.
    pub loss: f32,
    /// Each loss and metric.
    pub report: Report,
    /// The learning rate.
    pub learning_rate: f64,
    /// The length of all gradients together, before clipping.
    pub gradient_norm: f32,
}

impl<'a, M: Trainable> Trainer<'a, M> {
    /// Prepares to train the parameters of `model` that are not frozen, turning autodiff on for all of it.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, all is frozen, or some weights were rounded to bf16.
    pub fn new(model: M, config: TrainConfig) -> Result<Self> {
        config.check()?;
        if is_rounded(&model) {
            return Err(Error::Rounded);
        }
        // A part that was left outside autodiff would silently stay as it is.
        let model = model.train();
        let parameters = parameters(&model, None);
        if !parameters.iter().any(|parameter| parameter.is_trainable) {
            return Err(Error::NothingToTrain);
        }
        let vectors = parameters.iter().filter(|it| it.shape.len() == 1).map(|it| it.id).collect();
        let adam = AdamW { betas: config.betas, epsilon: 1e-8, weight_decay: config.weight_decay };
        let undecayed = AdamW { weight_decay: 0.0, ..adam };
        let optimizer = ModuleOptimizer::from(adam).with_group(ParamGroup::from_ids(vectors), undecayed, None);
        Ok(Self { model, optimizer, rng: Rng::with_seed(config.seed), config, done: 0, on_step: Box::new(|_| ()) })
    }

    /// Calls `report` after each step.
    #[must_use]
    pub fn on_step(self, report: impl FnMut(&Progress) + 'a) -> Self {
        Self { on_step: Box::new(report), ..self }
    }

    /// Takes all the steps that remain, one for each batch, and gives the trained model, ready to predict.
    ///
    /// # Errors
    ///
    /// As [`step`](Self::step), and if a batch is an error or the batches run out.
    pub fn fit(&mut self, batches: impl IntoIterator<Item = vlm_core::Result<M::Batch>>) -> Result<M> {
        let (mut batches, steps) = (batches.into_iter(), self.config.steps);
        while self.done < steps {
            self.step(&batches.next().ok_or(Error::OutOfBatches { done: self.done, steps })??)?;
        }
        Ok(self.model.valid())
    }

    /// Takes one step.
    ///
    /// # Errors
    ///
    /// If the model does not take the batch, a loss or gradient is not finite, or all steps are done. The model is then unchanged.
    pub fn step(&mut self, batch: &M::Batch) -> Result<Progress> {
        if self.done == self.config.steps {
            return Err(Error::Finished(self.done));
        }
        // A copy has no statistics that an earlier pass proposed, and takes its own with it if the step fails.
        let (model, step) = (self.model.clone(), self.done + 1);
        let losses = model.losses(batch, &mut self.rng)?;
        let (total, mut report) = (losses.total(), Report::default());
        report.add(&losses);
        if let Some(term) =
            losses.terms().iter().find(|term| report.get(&term.name).is_some_and(|loss| !loss.is_finite()))
        {
            return Err(Error::NotFinite { what: format!("loss of `{}`", term.name), step });
        }
        if !total.is_tracked() {
            return Err(Error::NothingToTrain);
        }

        let gradients = total.backward();
        let squares =
            parameters(&model, Some(&gradients)).into_iter().filter_map(|it| Some(it.gradient?.square().sum()));
        let gradient_norm = squares.reduce(Tensor::add).map_or(0.0, |sum| sum.into_scalar::<f32>().sqrt());
        if !gradient_norm.is_finite() {
            return Err(Error::NotFinite { what: "gradient".into(), step });
        }
        let factor = self.config.max_gradient_norm.map_or(1.0, |most| (most / (gradient_norm + 1e-6)).min(1.0));
        let mut scaled = Scaled { gradients, factor, by_parameter: GradientsParams::new() };
        model.visit(&mut scaled);

        let learning_rate = self.config.rate_after(self.done);
        self.model = self.optimizer.step(learning_rate, model, scaled.by_parameter);
        self.model.after_step();
        self.done = step;
        let progress = Progress { step, loss: total.into_scalar(), report, learning_rate, gradient_norm };
        (self.on_step)(&progress);
        Ok(progress)
    }

    /// The model, as the last good step left it.
    pub fn model(&self) -> &M {
        &self.model
    }
}

/// Collects each parameter's gradient, times `factor`.
struct Scaled {
    gradients: Gradients,
    factor: f32,
    by_parameter: GradientsParams,
}

impl ModuleVisitor for Scaled {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let values = param.val();
        if let Some(gradient) = values.is_require_grad().then(|| values.grad_remove(&mut self.gradients)).flatten() {
            self.by_parameter.register(param.id, gradient * self.factor);
        }
    }
}
