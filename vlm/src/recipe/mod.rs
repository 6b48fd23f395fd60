//! Training from a recipe, into a folder that can be resumed and is then a model. `docs/training.md` in the repository is the guide.
//!
//! ```no_run
//! use vlm::recipe::Recipe;
//!
//! let recipe = Recipe::read("recipe.toml")?;
//! recipe.train(recipe.run("out")?, &vlm::LoadOptions::default(), |event| println!("{event:?}"))?;
//! let model = vlm::Embedder::load("out")?;
//! # Ok::<(), vlm::Error>(())
//! ```

mod dialogues;
mod file;
mod fitting;
mod folder;
mod page;
mod pairs;
mod run;
mod run_config;

use std::path::{Path, PathBuf};

pub use run::{Course, Event, Outcome, Run};
pub use run_config::RunConfig;
use serde::Serialize;
use serde_json::Value;
use vlm_core::Trainable;
use vlm_core::settings::Fault;
pub use vlm_data::dataset::{Dataset, Example, Format, Label, Seen, Source, SourceConfig, Step, Words};
pub use vlm_models::Blueprint;
use vlm_models::{ModelFiles, ModelKind, Registry};
use vlm_objectives::Mixing;
use vlm_train::{TrainConfig, Trainer};

use crate::{Error, LoadOptions, Result};

/// What is trained, on what, and how. Its fields are the keys of its TOML file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Recipe {
    /// What it starts from.
    pub model: Blueprint,
    /// Each a table of a `kind`, a `weight` and that kind's settings. A pretrained model or a preset has its own unless any are given.
    pub objectives: Vec<Value>,
    /// How a step uses them.
    pub mixing: Mixing,
    /// What is learned from.
    pub data: Vec<SourceConfig>,
    /// What is held out, to choose the best step by.
    pub validation: Vec<SourceConfig>,
    /// The optimiser's settings.
    pub train: TrainConfig,
    /// Those of batches, validation and checkpoints.
    pub run: RunConfig,
    /// Where the relative paths of its data start. For a recipe that was read, it is the file's own folder.
    #[serde(skip)]
    pub data_folder: PathBuf,
    #[serde(skip)]
    file: Option<file::Text>,
}

impl Recipe {
    /// One with no objective or data yet.
    pub fn new(model: Blueprint, train: TrainConfig) -> Self {
        let (objectives, data, validation, run, data_folder) = Default::default();
        let mixing = model.mixing();
        Self { model, objectives, mixing, data, validation, train, run, data_folder, file: None }
    }

    /// Reads a TOML file.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or a key is unknown, missing or of the wrong kind. The error gives its line.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        file::read(path.as_ref())
    }

    /// Opens its data, for a run into `folder`. Sources of your own can then be added.
    ///
    /// # Errors
    ///
    /// If a source cannot be opened.
    pub fn run(&self, folder: impl Into<PathBuf>) -> Result<Run> {
        let open = |config: &SourceConfig| {
            let mut config = config.clone();
            config.rebase(&self.data_folder);
            config.open()
        };
        let mut run = Run::new(folder, self.run.clone());
        run.sources = self.data.iter().map(open).collect::<Result<_, _>>()?;
        run.validation = self.validation.iter().map(open).collect::<Result<_, _>>()?;
        run.description = serde_json::to_value(self).map_err(|cause| Error::Argument(cause.to_string()))?;
        // The run records these itself, but for those that may change.
        run.description["run"] = Value::Null;
        // The trainer records these.
        run.description["train"] = Value::Null;
        Ok(run)
    }

    /// Builds the model, and trains it through `run`.
    ///
    /// # Errors
    ///
    /// If the model cannot be built, and as [`Run::fit`].
    pub fn train(&self, run: Run, options: &LoadOptions, report: impl FnMut(Event)) -> Result<Outcome> {
        self.train_with(Registry::default(), run, options, report)
    }

    /// As [`train`](Self::train), where `registry` has kinds of parts of your own.
    ///
    /// # Errors
    ///
    /// As [`train`](Self::train).
    pub fn train_with(
        &self,
        registry: Registry,
        run: Run,
        options: &LoadOptions,
        report: impl FnMut(Event),
    ) -> Result<Outcome> {
        let train = || {
            self.check()?;
            run.check()?;
            let device = options.open_device()?.autodiff();
            let files = self.model.pretrained.as_deref().map(|name| self.files(name, options)).transpose()?;
            if let Some(files) = &files
                && files.kind()? == ModelKind::Multimodal
            {
                let (model, course) = dialogues::begin(self, files, &run, &device)?;
                let fresh = self.model.new_connector.then(|| "connector".into());
                return run.fit(self.trainer(model, fresh, options)?, &course, report);
            }
            if self.model.new_connector {
                return Err(Fault::at("model.new_connector", "is for multimodal language models; leave it out").into());
            }
            let (task, course, fresh) = pairs::begin(self, registry, files, &run, options, &device)?;
            run.fit(self.trainer(task, fresh, options)?, &course, report)
        };
        train().map_err(|error| self.locate(error))
    }

    fn check(&self) -> Result<(), Fault> {
        let Blueprint { pretrained, preset, sizes, vision, text, fusion, tokenizer, picture_size, .. } = &self.model;
        if preset.is_none() && *sizes != Default::default() {
            return Err(Fault::at("model.sizes", "are those of a `preset`; name one, or leave them out"));
        }
        let has_parts = preset.is_some()
            || vision.is_some()
            || text.is_some()
            || fusion.is_some()
            || tokenizer.is_some()
            || picture_size.is_some();
        if pretrained.is_some() && has_parts {
            return Err(Fault::at("model.pretrained", "is a whole model; give it or its parts, and not both"));
        }
        for (list, sources) in [("data", &self.data), ("validation", &self.validation)] {
            (sources.iter().enumerate())
                .try_for_each(|(at, it)| it.check().map_err(Fault::under(&format!("{list}.{at}"))))?;
        }
        self.train.check().map_err(|error| Fault::of("train", &error))?;
        self.run.check().map_err(|error| Fault::of("run", &error))
    }

    /// A folder or file beside the recipe, if there is one of that name.
    fn beside(&self, name: &Path) -> PathBuf {
        let beside = self.file.as_ref().map(|file| file.folder().join(name));
        beside.filter(|path| path.exists()).unwrap_or_else(|| name.into())
    }

    fn files(&self, name: &Path, options: &LoadOptions) -> vlm_models::Result<ModelFiles> {
        ModelFiles::open(self.beside(name), &options.hub)
    }

    /// The `fresh` parameters are random, so LoRA must not freeze them.
    fn trainer<M: Trainable>(
        &self,
        model: M,
        fresh: impl IntoIterator<Item = String>,
        options: &LoadOptions,
    ) -> Result<Trainer<'static, M>> {
        let mut config = self.train.clone();
        if let Some(lora) = &mut config.lora {
            lora.also_train.extend(fresh);
        }
        let trainer = Trainer::new(model, config).map_err(|error| match error {
            vlm_train::Error::Model(error) => Fault::of("train", &error).into(),
            other => Error::from(other),
        })?;
        Ok(trainer.with_precision(options.precision).with_threads(options.threads)?)
    }

    /// Gives a faulty setting its file and line.
    fn locate(&self, error: Error) -> Error {
        match (error, &self.file) {
            (Error::Model(vlm_models::Error::Setting(fault)), Some(file)) => file.locate(&fault),
            (other, _) => other,
        }
    }
}
