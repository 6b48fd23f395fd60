use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use burn::module::Module;
use burn::tensor::Device;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vlm_core::settings::first_difference;
use vlm_core::{Content, Rng, Trainable, device_of};
use vlm_data::dataset::{Drawn, Example, Loader, LoaderPosition, Source};
use vlm_train::{Progress, Report, Trainer};

use super::RunConfig;
use super::folder::{BEST, CHECKPOINT, Folder};
use crate::{Error, Result};

/// About the most work that a kill loses.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);
/// So many faults are remembered, so as not to name them again in each epoch.
const MOST_NAMED: usize = 10_000;

/// How one kind of model is fed and saved.
pub trait Course: Sync {
    /// What is trained.
    type Model: Trainable;
    /// One prepared example.
    type Sample: Send;

    /// Prepares an example, with random changes if `augment` is given. One that fails is skipped.
    fn prepare(&self, example: Example, augment: Option<&mut Rng>) -> vlm_data::Result<Self::Sample>;

    /// Joins samples that have this `content`.
    fn stack(&self, samples: Vec<Self::Sample>, content: Content, device: &Device) -> Result<Batch<Self>>;

    /// Writes the trained model to a folder that does not exist yet.
    fn save(&self, model: &Self::Model, folder: &Path) -> Result<()>;
}

type Batch<C> = <<C as Course>::Model as Trainable>::Batch;

/// What a run tells as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// It starts after this many steps: 0, unless it is resumed.
    Started(usize),
    /// It has taken a step.
    Step(&'a Progress),
    /// The held-out losses after this many steps.
    Validated(usize, &'a Report),
    /// An example is passed over. Each is named once.
    Skipped(vlm_data::Error),
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The steps that are done.
    pub steps: usize,
    /// Whether the folder is now a model. If not, it was stopped, and can be resumed.
    pub finished: bool,
    /// The step with the lowest held-out loss, whose weights the model has.
    pub best_step: Option<usize>,
    /// That loss.
    pub validation_loss: Option<f64>,
    /// The held-out loss before the first step.
    pub initial_loss: Option<f64>,
    /// How often a bad example was passed over in training.
    pub skipped: usize,
}

/// A training run with its data and its folder. It can be stopped or killed at any moment, and goes on to the same weights.
#[derive(Debug)]
#[must_use]
pub struct Run {
    folder: PathBuf,
    pub(super) config: RunConfig,
    pub(super) sources: Vec<Source>,
    pub(super) validation: Vec<Source>,
    /// What else must be the same on resuming.
    pub(super) description: Value,
    resumes: bool,
    finishes: bool,
    stop: Arc<AtomicBool>,
}

/// A run's part of a checkpoint.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    description: Value,
    position: LoaderPosition,
    metrics_bytes: u64,
    /// The step after which it was last validated.
    validated: Option<usize>,
    /// The bits of the held-out loss before the first step.
    initial: Option<u64>,
    /// The best step, and its loss's bits.
    best: Option<(usize, u64)>,
}

impl Run {
    /// One with no data yet, into a new or empty folder.
    pub fn new(folder: impl Into<PathBuf>, config: RunConfig) -> Self {
        let (sources, validation, stop) = Default::default();
        Self {
            folder: folder.into(),
            config,
            sources,
            validation,
            description: json!({}),
            resumes: false,
            finishes: false,
            stop,
        }
    }

    /// Adds data to learn from.
    pub fn with_source(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    /// Adds held-out data.
    pub fn with_validation(mut self, source: Source) -> Self {
        self.validation.push(source);
        self
    }

    /// Whether it goes on with what an earlier run left in the folder, if any did.
    pub fn resuming(self, resumes: bool) -> Self {
        Self { resumes, ..self }
    }

    /// Whether it takes no further step, and saves the best model that an earlier run in the folder has reached. That run can still be resumed.
    pub fn finishing(self, finishes: bool) -> Self {
        Self { finishes, ..self }
    }

    /// Once `stop` is set, it saves a checkpoint after the current step, and returns.
    pub fn stopping_on(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.config.check()?;
        Loader::new(self.sources.clone(), 0)?;
        if self.finishes && !self.folder.join(CHECKPOINT).exists() {
            return Err(
                vlm_data::Error::content(&self.folder, "has no checkpoint to finish; name a run's folder").into()
            );
        }
        Folder::check(&self.folder, self.resumes || self.finishes)
    }

    /// Takes the trainer's steps, and then saves the model of the best one, or without validation, of the last.
    ///
    /// # Errors
    ///
    /// If the folder holds something else or cannot be written, a source is mostly bad, or a step fails, as it does on
    /// a loss that is not finite. The last checkpoint is then kept.
    pub fn fit<C: Course>(
        self,
        mut trainer: Trainer<C::Model>,
        course: &C,
        report: impl FnMut(Event),
    ) -> Result<Outcome> {
        self.check()?;
        let folder = Folder::claim(&self.folder)?;
        // Augmented pictures never come again.
        if !self.config.augment {
            trainer = trainer.with_frozen_outputs(&self.folder, (self.config.frozen_gb * 1e9) as u64)?;
        }
        let notes = self.take_up(&mut trainer, &folder)?;
        let mut loader = Loader::new(self.sources.clone(), trainer.config().seed)?;
        loader.seek(notes.position.clone())?;
        folder.rewind_metrics(notes.metrics_bytes)?;

        let (workers, count) = (trainer.workers(), self.config.batch_size * self.config.accumulation);
        let device = device_of(trainer.model()).expect("a trainer's model has parameters");
        let (saved, named) = ((trainer.done(), Instant::now()), HashSet::new());
        let mut session = Session { run: &self, course, trainer, device, folder, notes, report, saved, named };
        let prepare = |example, rng: &mut Rng| course.prepare(example, self.config.augment.then_some(rng));
        if !self.finishes {
            std::thread::scope(|scope| session.take_steps(loader.prefetch(scope, &workers, count, prepare)))?;
        }
        session.finish()
    }

    fn take_up<M: Trainable>(&self, trainer: &mut Trainer<M>, folder: &Folder) -> Result<Notes> {
        let (mut description, path) = (self.description.clone(), folder.file(CHECKPOINT));
        description["run"] = self.config.lasting();
        if !path.exists() {
            return Ok(Notes { description, ..Notes::default() });
        }
        let notes: Notes = trainer.resume(&path)?;
        first_difference(&notes.description, &description).map_or(Ok(notes), |key| {
            let problem =
                format!("is of a run that began with another `{key}`; resume it as it was, or start a new one");
            Err(vlm_data::Error::content(&path, problem).into())
        })
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

struct Session<'a, 't, C: Course, R> {
    run: &'a Run,
    course: &'a C,
    trainer: Trainer<'t, C::Model>,
    device: Device,
    folder: Folder,
    notes: Notes,
    report: R,
    /// The step and the time of the last checkpoint.
    saved: (usize, Instant),
    named: HashSet<String>,
}

impl<C: Course, R: FnMut(Event)> Session<'_, '_, C, R> {
    fn take_steps(&mut self, mut draws: impl Iterator<Item = vlm_data::Result<Drawn<C::Sample>>>) -> Result<()> {
        let (config, steps) = (&self.run.config, self.trainer.config().steps);
        (self.report)(Event::Started(self.trainer.done()));
        loop {
            let done = self.trainer.done();
            let is_due = done == steps || done.is_multiple_of(config.validate_every.unwrap_or(steps.div_ceil(10)));
            let validates = is_due && !self.run.validation.is_empty() && self.notes.validated != Some(done);
            if validates {
                self.validate()?;
            }
            let is_last = done == steps || self.run.is_stopped();
            let is_due = config.checkpoint_every.is_some_and(|every| done.is_multiple_of(every));
            if validates && done > 0
                || done > self.saved.0 && (is_last || is_due || self.saved.1.elapsed() > CHECKPOINT_INTERVAL)
            {
                self.save(CHECKPOINT)?;
            }
            if is_last {
                return Ok(());
            }
            let (began, drawn) = (Instant::now(), draws.next().expect("a loader ends only after its error"));
            // Ctrl-C also ends any ffmpeg that was decoding for this step, whose samples are then not the true ones.
            if !self.run.is_stopped() {
                self.step(drawn?, began)?;
            }
        }
    }

    fn step(
        &mut self,
        Drawn { content, samples, skipped, position, .. }: Drawn<C::Sample>,
        began: Instant,
    ) -> Result<()> {
        skipped.into_iter().for_each(|fault| name(&mut self.named, fault, &mut self.report));
        let (mut samples, RunConfig { batch_size, accumulation, .. }) = (samples.into_iter(), &self.run.config);
        let batch = |_| self.course.stack(samples.by_ref().take(*batch_size).collect(), content, &self.device);
        let progress = self.trainer.step_over(&(0..*accumulation).map(batch).collect::<Result<Vec<_>>>()?)?;
        self.notes.position = position;
        let mut line = figures(&progress.report);
        (line["step"], line["seconds"]) = (progress.step.into(), (began.elapsed().as_millis() as f64 / 1e3).into());
        (line["learning_rate"], line["gradient_norm"]) = (progress.learning_rate.into(), progress.gradient_norm.into());
        (self.report)(Event::Step(&progress));
        self.folder.log(&line)
    }

    /// Nothing is recorded if the run is stopped meanwhile.
    fn validate(&mut self) -> Result<()> {
        let (&mut Self { run, course, ref trainer, ref device, ref mut named, ref mut report, .. }, mut counts) =
            (&mut *self, [0; 2]);
        let (workers, plain) = (trainer.workers(), device.clone().inner());
        let chunks = run.validation.iter().flat_map(|source| {
            let mut examples = source.shuffled(0).take(run.config.validation_samples);
            let chunk = move || {
                Some(examples.by_ref().take(run.config.batch_size).collect::<Vec<_>>()).filter(|it| !it.is_empty())
            };
            std::iter::from_fn(chunk).map(|chunk| (source.content(), chunk))
        });
        let batches = chunks.take_while(|_| !run.is_stopped()).filter_map(|(content, chunk)| {
            let outcomes: Vec<_> =
                workers.install(|| chunk.into_par_iter().map(|it| course.prepare(it?, None)).collect());
            outcomes.iter().for_each(|outcome| counts[usize::from(outcome.is_err())] += 1);
            let samples: Vec<_> =
                outcomes.into_iter().filter_map(|it| it.map_err(|fault| name(named, fault, report)).ok()).collect();
            (!samples.is_empty()).then(|| course.stack(samples, content, &plain))
        });
        let (held_out, done) = (trainer.evaluate::<Error>(batches)?, trainer.done());
        if run.is_stopped() {
            return Ok(());
        }
        if let [good, bad] = counts
            && good < bad.max(1)
        {
            let problem = format!("most held-out examples are bad, {bad} of {}; correct `validation`", good + bad);
            return Err(vlm_data::Error::Input(problem).into());
        }
        let loss = held_out.total();
        if !loss.is_finite() {
            return Err(vlm_train::Error::NotFinite { what: "held-out loss".into(), step: done }.into());
        }
        self.folder.log(&json!({"step": done, "validation": figures(&held_out)}))?;
        (self.report)(Event::Validated(done, &held_out));
        self.notes.validated = Some(done);
        if done == 0 {
            self.notes.initial = Some(loss.to_bits());
        } else if self.notes.best.is_none_or(|(_, best)| loss < f64::from_bits(best)) {
            self.notes.best = Some((done, loss.to_bits()));
            // Before the checkpoint that names it. After a kill between the two, the same steps lead here again.
            self.trainer.save(self.folder.file(BEST), &self.notes)?;
        }
        Ok(())
    }

    fn save(&mut self, name: &str) -> Result<()> {
        self.notes.metrics_bytes = self.folder.settle_metrics(self.trainer.config().steps)?;
        self.trainer.save(self.folder.file(name), &self.notes)?;
        self.saved = (self.trainer.done(), Instant::now());
        Ok(())
    }

    fn finish(mut self) -> Result<Outcome> {
        let (steps, Notes { mut best, initial, validated, position, .. }) = (self.trainer.done(), self.notes);
        let is_complete =
            steps == self.trainer.config().steps && (self.run.validation.is_empty() || validated == Some(steps));
        let finished = is_complete || self.run.finishes;
        if finished {
            if best.is_some_and(|(step, _)| step != steps) {
                // After a kill, that file may be of a later step than the checkpoint says.
                best = self.trainer.resume::<Notes>(self.folder.file(BEST))?.best;
            }
            self.folder.publish(|folder| self.course.save(&self.trainer.model().valid(), folder))?;
        }
        let (best_step, validation_loss) = best.map(|(step, loss)| (step, f64::from_bits(loss))).unzip();
        Ok(Outcome {
            steps,
            finished,
            best_step,
            validation_loss,
            initial_loss: initial.map(f64::from_bits),
            skipped: position.skipped,
        })
    }
}

fn name(named: &mut HashSet<String>, fault: vlm_data::Error, report: &mut impl FnMut(Event)) {
    if !named.contains(&fault.to_string()) {
        named.extend((named.len() < MOST_NAMED).then(|| fault.to_string()));
        report(Event::Skipped(fault));
    }
}

fn figures(report: &Report) -> Value {
    report.iter().chain([("loss", report.total())]).collect()
}
