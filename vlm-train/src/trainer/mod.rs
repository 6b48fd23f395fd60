mod checkpoint;

use std::path::Path;
use std::sync::Arc;

pub use checkpoint::CHECKPOINT_FORMAT;
use rayon::{ThreadPool, ThreadPoolBuilder};
use vlm_core::{
    FrozenOutputs, Hoard, Parameter, Precision, Rng, Trainable, Training, device_of, has_queue, is_rounded, keyed_rng,
    parameters,
};

use crate::optimizer::Optimizer;
use crate::{Error, Report, Result, TrainConfig, groups};

/// A worker that waits runs other work further up its stack.
const STACK_BYTES: usize = 16 << 20;

/// Trains a model with AdamW, a warm-up and cosine decay, and clipping of all gradients together.
///
/// A step's random choices depend on the seed and its number alone, and on the CPU its result does not depend on the threads.
pub struct Trainer<'a, M> {
    /// `None` only within a step, so that each old weight's memory is free for the next new one.
    model: Option<M>,
    config: TrainConfig,
    optimizer: Optimizer,
    training: Training,
    /// As it was asked for.
    precision: Precision,
    done: usize,
    /// A hash of each parameter as it was at first.
    start: Vec<u64>,
    /// Its own, so that no other model's work runs inside a step, under this one's [`Training`].
    workers: Arc<ThreadPool>,
    on_step: Box<dyn FnMut(&Progress) + Send + 'a>,
    _memory: Hoard,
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
    /// Prepares to train the parameters of `model` that neither it nor `config` has frozen, turning autodiff on for all of it.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, a pattern fits no parameter, all is frozen, or some weights were rounded to bf16.
    pub fn new(model: M, config: TrainConfig) -> Result<Self> {
        config.check()?;
        if is_rounded(&model) {
            return Err(Error::Rounded);
        }
        // A part that was left outside autodiff would silently stay as it is.
        let mut model = groups::arrange(model.train(), &config)?;
        model.before_training();
        if !parameters(&model, None).iter().any(|parameter| parameter.is_trainable) {
            return Err(Error::NothingToTrain);
        }
        let mut training = Training::default();
        training.recompute = config.recompute;
        let trainer = Self {
            start: checkpoint::hashes(&model),
            model: Some(model),
            optimizer: Optimizer::new(&config),
            config,
            training,
            precision: Precision::Auto,
            done: 0,
            workers: workers(0)?,
            on_step: Box::new(|_| ()),
            _memory: Hoard::default(),
        };
        Ok(trainer.with_precision(Precision::Auto))
    }

    /// The numbers that products multiply. The default is bf16 on a CPU that has it, and f32 elsewhere. Weights always stay f32.
    #[must_use]
    pub fn with_precision(mut self, precision: Precision) -> Self {
        self.set_precision(precision);
        self
    }

    fn set_precision(&mut self, precision: Precision) {
        self.precision = precision;
        self.training.precision = precision.resolve_for_training(&device_of(self.model()).expect("it has a parameter"));
    }

    /// The most threads that work at once. The default, 0, is one for each core.
    ///
    /// # Errors
    ///
    /// If they cannot be started.
    pub fn with_threads(self, threads: usize) -> Result<Self> {
        Ok(Self { workers: workers(threads)?, ..self })
    }

    /// Runs a frozen encoder once on each input, and keeps up to `bytes` of its outputs in a temporary file in `folder`.
    /// That never takes over half of the disk's room that checkpoints and the saved model leave.
    ///
    /// # Errors
    ///
    /// If no file can be made there.
    pub fn with_frozen_outputs(mut self, folder: impl AsRef<Path>, bytes: u64) -> Result<Self> {
        // A trained weight and its two moments are in the last checkpoint, the best one, and one that is being written.
        let copies = |it: Parameter| it.shape.iter().product::<usize>() as u64 * if it.is_trainable { 10 } else { 1 };
        let needed = 4 * parameters(self.model(), None).into_iter().map(copies).sum::<u64>();
        let room = fs4::available_space(&folder).map(|free| free.saturating_sub(needed) / 2);
        let outputs = room.and_then(|room| FrozenOutputs::new(self.model(), folder.as_ref(), bytes.min(room)));
        let fault = |cause| Error::file(folder.as_ref(), format!("takes no file ({cause}); name a folder that does"));
        self.training.frozen = Some(outputs.map_err(fault)?.into());
        Ok(self)
    }

    /// Calls `report` after each step.
    #[must_use]
    pub fn on_step(self, report: impl FnMut(&Progress) + Send + 'a) -> Self {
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
        Ok(self.model().valid())
    }

    /// Takes one step.
    ///
    /// # Errors
    ///
    /// If the model does not take the batch, a loss or gradient is not finite, or all steps are done. The model is then unchanged.
    pub fn step(&mut self, batch: &M::Batch) -> Result<Progress> {
        self.step_over(std::slice::from_ref(batch))
    }

    /// Takes one step for `batches` together, in the memory that one of them needs; see [`Trainable::gradients`].
    ///
    /// # Errors
    ///
    /// As [`step`](Self::step).
    pub fn step_over(&mut self, batches: &[M::Batch]) -> Result<Progress> {
        if self.done >= self.config.steps {
            return Err(Error::Finished(self.done));
        }
        // A copy has no statistics that an earlier pass proposed, and takes its own with it if the step fails.
        let (model, step, runner) = (self.model().clone(), self.done + 1, self.runner());
        let mut rng = self.config.rng_for(step);
        let training =
            self.training.clone().with_dropout_seed(Some(keyed_rng(self.config.seed, [step as u64, 0]).u64(..)));
        let (model, report, gradients, gradient_norm) = runner.run(move || {
            let (terms, gradients) = training.run(|| model.gradients(batches, &mut rng))?;
            let (report, gradient_norm) = (Report::of(&terms), gradients.norm(&model));
            if let Some(term) = terms.iter().find(|it| report.get(&it.name).is_some_and(|loss| !loss.is_finite())) {
                return Err(Error::NotFinite { what: format!("loss of `{}`", term.name), step });
            }
            Ok((model, report, gradients, gradient_norm))
        })?;
        if gradients.is_empty() {
            return Err(Error::NothingToTrain);
        }
        if !gradient_norm.is_finite() {
            return Err(Error::NotFinite { what: "gradient".into(), step });
        }

        let scale = self.config.max_gradient_norm.map_or(1.0, |most| (most / (gradient_norm + 1e-6)).min(1.0));
        let (optimizer, config, done) = (&mut self.optimizer, &self.config, self.done);
        self.model = None;
        self.model.insert(runner.run(|| optimizer.step(model, gradients, scale, config, done))).after_step();
        self.done = step;
        let progress = Progress {
            step,
            loss: report.total() as f32,
            report,
            learning_rate: config.rate_after(done),
            gradient_norm,
        };
        (self.on_step)(&progress);
        Ok(progress)
    }

    /// As [`evaluate`](crate::evaluate), at this trainer's precision, and with what it keeps of frozen encoders.
    ///
    /// # Errors
    ///
    /// If a batch is an error, or the model does not take it.
    pub fn evaluate<E: From<Error>>(
        &self,
        batches: impl IntoIterator<Item = Result<M::Batch, E>>,
    ) -> Result<Report, E> {
        let (model, runner) = (self.model().valid().materialize(), self.runner());
        let (mut rng, mut report) = (Rng::with_seed(0), Report::default());
        for batch in batches {
            let (model, batch, training, rng) = (model.clone(), &batch?, self.training.clone(), &mut rng);
            report.add(&runner.run(move || training.run(|| model.losses(batch, rng))).map_err(Error::from)?);
        }
        Ok(report)
    }

    /// The model, as the last good step left it.
    pub fn model(&self) -> &M {
        self.model.as_ref().expect("no step is under way")
    }

    /// Its settings.
    pub fn config(&self) -> &TrainConfig {
        &self.config
    }

    /// The steps that have been taken.
    pub fn done(&self) -> usize {
        self.done
    }

    /// The precision in use; never [`Precision::Auto`].
    pub fn precision(&self) -> Precision {
        self.training.precision
    }

    /// Its threads, on which its data can be prepared too.
    pub fn workers(&self) -> Arc<ThreadPool> {
        self.workers.clone()
    }

    fn runner(&self) -> Runner {
        let is_direct = device_of(self.model()).is_none_or(|device| !has_queue(&device));
        Runner(is_direct.then(|| self.workers()))
    }
}

/// The workers, unless the device is a GPU: burn keeps a queue and a pool of its memory for each thread that drives it.
struct Runner(Option<Arc<ThreadPool>>);

impl Runner {
    fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(workers) => workers.install(work),
            None => work(),
        }
    }
}

fn workers(threads: usize) -> vlm_core::Result<Arc<ThreadPool>> {
    vlm_core::Error::check_range("threads", threads, 0..=1024)?;
    let pool = ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    let fault = |cause| vlm_core::Error::Config {
        field: "threads",
        problem: format!("cannot be started ({cause}); ask for fewer"),
    };
    pool.map(Arc::new).map_err(fault)
}
