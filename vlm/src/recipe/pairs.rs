//! The course for a composed model, or for CLIP or SigLIP.

use std::path::Path;

use burn::tensor::Device;
use serde_json::{Value, json};
use vlm_core::settings::Fault;
use vlm_core::{AnyFusion, AnyText, Batch, Content, Init, Model, PartConfig, Profile, Rng};
use vlm_data::Sample;
use vlm_data::dataset::{Example, SampleMaker};
use vlm_fusion::{AnyVlp, Vlp};
use vlm_models::{Composed, ModelFiles, ModelKind, Preprocessing, Pretrained, Registry, Save};
use vlm_objectives::{AnswerClassificationConfig, ContrastiveConfig, ReplyDecoderConfig, Task};

use super::fitting::{check_labels, first_example, fit_sizes, fit_to_data, is_classifier};
use super::{Course, Recipe, Run};
use crate::{LoadOptions, Result, Towers};

pub(super) struct Pairs {
    origin: Origin,
    profile: Profile,
    replies: bool,
    /// Those that a question has.
    pictures: usize,
    frames: usize,
}

/// What decides the preprocessing, and the form in which the model is saved.
enum Origin {
    Composed(Box<Preprocessing>),
    DualEncoder(Box<Pretrained>),
}

/// Also gives the paths of the parameters that start from random values.
pub(super) fn begin(
    recipe: &Recipe,
    mut registry: Registry,
    files: Option<ModelFiles>,
    run: &Run,
    options: &LoadOptions,
    device: &Device,
) -> Result<(Task<AnyVlp>, Pairs, Vec<String>)> {
    let (init, mut tables, mut new_parts) =
        (&mut Init::new(device, recipe.train.seed), recipe.objectives.clone(), Vec::new());
    let firsts: Vec<_> = run.sources.iter().chain(&run.validation).filter_map(first_example).collect();
    let (task, mut origin) = match files.as_ref().map(|files| files.kind().map(|kind| (files, kind))).transpose()? {
        None => {
            let mut blueprint = recipe.model.clone();
            blueprint.tokenizer = blueprint.tokenizer.map(|name| recipe.beside(&name));
            firsts.iter().for_each(|example| fit_sizes(&mut blueprint.sizes, example));
            let own = blueprint.expand();
            tables = if tables.is_empty() { own } else { tables };
            let Composed { model, preprocessing, fresh, .. } =
                registry.compose(&blueprint, |name| recipe.files(name, options), device, init)?;
            new_parts.extend(fresh.iter().map(|path| format!("model.{path}")));
            (Task::new(model, init), Origin::Composed(preprocessing.into()))
        }
        Some((files, ModelKind::Composed)) => {
            (registry.from_files(files, device)?, Origin::Composed(Preprocessing::from_files(files)?.into()))
        }
        Some((files, _)) => {
            let model = Pretrained::load(files, Towers::All, device)?;
            let (vision, text, dual) = model.network().clone().into_vlp()?.into_parts();
            tables = vec![resumed_contrast(&model, tables)?];
            (
                Task::new(Vlp::new(vision, AnyText::new(text), AnyFusion::new(dual))?, init),
                Origin::DualEncoder(model.into()),
            )
        }
    };
    let mut task = match &mut origin {
        Origin::Composed(preprocessing) => fit_to_data(task, preprocessing, &mut tables, &firsts, run)?,
        Origin::DualEncoder(_) => task,
    };
    if !tables.is_empty() {
        task = registry.set_objectives(task, &tables, init)?;
    }
    if task.specs().is_empty() {
        return Err(Fault::at("objectives", "must have at least one; add an `[[objectives]]` table").into());
    }
    if let Origin::Composed(preprocessing) = &mut origin {
        preprocessing.answers.take_if(|_| !task.specs().iter().any(|it| is_classifier(&it.spec.kind)));
        let coverage =
            preprocessing.answers.as_ref().filter(|_| tables.is_empty()).and_then(|it| it.coverage(&run.sources));
        if coverage.is_some_and(|share| share < 0.5) {
            let problem = "does not know most of the data's answers; list its head in `[[objectives]]`, such as `answer-classification`, to choose them afresh";
            return Err(Fault::at("model.pretrained", problem).into());
        }
    }
    for source in run.sources.iter().chain(&run.validation) {
        task.check_takes(source.content())
            .map_err(|error| Fault::at("objectives", format!("for {}, {error}", source.name())))?;
    }
    task.specs().iter().try_for_each(|objective| check_labels(&objective.spec, &run.sources))?;
    let replies = task.objective::<ReplyDecoderConfig>().is_some();
    let pictures = task.objective::<AnswerClassificationConfig>().map_or(1, |head| head.pictures());
    let course = Pairs { origin, profile: task.model().profile(), replies, pictures, frames: run.config.frames };
    Ok((task.with_mixing(recipe.mixing), course, new_parts))
}

/// transformers' format has room for no other loss than the model's own.
fn resumed_contrast(model: &Pretrained, tables: Vec<Value>) -> Result<Value, Fault> {
    let own = ContrastiveConfig::resuming(model.network().similarity().expect("it has both towers"));
    let mut resumed = json!({"kind": ContrastiveConfig::KIND, "contrast": own.contrast, "start": own.start});
    match &tables[..] {
        [] => {}
        [Value::Object(given)] if given.get("kind") == Some(&resumed["kind"]) => {
            given.iter().for_each(|(key, value)| resumed[key] = value.clone());
        }
        _ => {
            return Err(Fault::at(
                "objectives",
                "can only be one `contrastive` for CLIP or SigLIP; for others, compose a model of its encoders",
            ));
        }
    }
    Ok(resumed)
}

impl Course for Pairs {
    type Model = Task<AnyVlp>;
    type Sample = Sample;

    fn prepare(&self, example: Example, augment: Option<&mut Rng>) -> vlm_data::Result<Sample> {
        let (images, texts, answers) = match &self.origin {
            Origin::Composed(it) => (it.images.as_ref(), it.texts.as_ref(), it.answers.as_ref()),
            Origin::DualEncoder(model) => (model.image_processor(), model.text_processor(), None),
        };
        let (&Self { profile, replies, frames, .. }, texts) = (self, texts.expect("it has been checked"));
        SampleMaker {
            takes: profile.vision.takes,
            images,
            texts,
            tags: profile.fusion.reads_tags,
            answers,
            replies,
            pictures: Some(self.pictures),
            frames,
        }
        .make(example, augment)
    }

    fn stack(&self, samples: Vec<Sample>, content: Content, device: &Device) -> Result<Batch> {
        Ok(Sample::stack(&samples, device)?.with_content(content))
    }

    fn save(&self, task: &Task<AnyVlp>, folder: &Path) -> Result<()> {
        match &self.origin {
            Origin::Composed(preprocessing) => task.save(folder, preprocessing)?,
            Origin::DualEncoder(model) => {
                let contrastive = task.objective::<ContrastiveConfig>().expect("it has that objective");
                model.save_trained(task.model(), contrastive.similarity(), folder)?;
            }
        }
        Ok(())
    }
}
