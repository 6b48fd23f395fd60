//! The course for a composed model, or for CLIP or SigLIP.

use std::path::Path;

use burn::tensor::Device;
use serde_json::{Value, json};
use vlm_core::settings::Fault;
use vlm_core::{AnyFusion, AnyText, Batch, Content, Init, Model, PartConfig, Profile, Rng};
use vlm_data::Sample;
use vlm_data::dataset::{AnswerList, Example, SampleMaker};
use vlm_data::files::{read_json, write_atomically};
use vlm_fusion::{AnyVlp, Vlp};
use vlm_models::{Composed, ModelFiles, ModelKind, Preprocessing, Pretrained, Registry, Save};
use vlm_objectives::{AnswerClassificationConfig, ContrastiveConfig, MaskedLanguageConfig, Task};

use super::{Course, Recipe, Run};
use crate::{LoadOptions, Result, Towers};

/// The file that names the outputs of a saved model's answer head.
pub(crate) const ANSWERS: &str = "answers.json";
/// As many as VQA's classifiers have.
const DEFAULT_ANSWERS: usize = 3129;

pub(super) struct Pairs {
    origin: Origin,
    profile: Profile,
    answers: Option<AnswerList>,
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
    let (init, mut tables, mut answers) = (&mut Init::new(device, recipe.train.seed), recipe.objectives.clone(), None);
    let mut new_parts = Vec::new();
    let (mut task, origin) = match files.as_ref().map(|files| files.kind().map(|kind| (files, kind))).transpose()? {
        None => {
            let mut blueprint = recipe.model.clone();
            blueprint.tokenizer = blueprint.tokenizer.map(|name| recipe.beside(&name));
            let Composed { model, preprocessing, fresh, .. } =
                registry.compose(&blueprint, |name| recipe.files(name, options), device, init)?;
            new_parts.extend(fresh.iter().map(|path| format!("model.{path}")));
            (Task::new(model, init), Origin::Composed(preprocessing.into()))
        }
        Some((files, ModelKind::Composed)) => {
            answers = files.find(ANSWERS)?.as_deref().map(read_json).transpose()?;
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
    let mut course = Pairs { origin, profile: task.model().profile(), answers, frames: run.config.frames };
    course.texts().ok_or_else(|| {
        Fault::at("model.pretrained", "was saved without a tokenizer; save it with its `Preprocessing`")
    })?;
    if !tables.is_empty() {
        let saved = course.answers.clone();
        tables.iter_mut().try_for_each(|table| course.complete(table, run))?;
        // A head's outputs stand for the answers of its own list, even where another is as long.
        task = task.retain(|name, _| course.answers == saved || !name.starts_with(AnswerClassificationConfig::KIND));
        task = registry.set_objectives(task, &tables, init)?;
    }
    if task.specs().is_empty() {
        return Err(Fault::at("objectives", "must have at least one; add an `[[objectives]]` table").into());
    }
    course.answers = course.answers.filter(|_| task.objective::<AnswerClassificationConfig>().is_some());
    let is_inherited = recipe.objectives.is_empty();
    if is_inherited && course.answers.as_ref().and_then(|it| it.coverage(&run.sources)).is_some_and(|share| share < 0.5)
    {
        let problem = "does not know most of the data's answers; list `answer-classification` in `[[objectives]]`, to choose them afresh";
        return Err(Fault::at("model.pretrained", problem).into());
    }
    for source in run.sources.iter().chain(&run.validation) {
        task.check_takes(source.content())
            .map_err(|error| Fault::at("objectives", format!("for {}, {error}", source.name())))?;
    }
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

impl Pairs {
    fn texts(&self) -> Option<&vlm_data::text::TextProcessor> {
        match &self.origin {
            Origin::Composed(preprocessing) => preprocessing.texts.as_ref(),
            Origin::DualEncoder(model) => model.text_processor(),
        }
    }

    /// Gives an objective's table what the tokenizer or the data decides.
    fn complete(&mut self, table: &mut Value, run: &Run) -> Result<(), Fault> {
        if table["kind"] == MaskedLanguageConfig::KIND && table["mask_id"].is_null() {
            let mask = ["[MASK]", "<mask>"].into_iter().find_map(|token| self.texts()?.tokenizer.id(token));
            mask.into_iter().for_each(|id| table["mask_id"] = id.into());
        }
        if table["kind"] == AnswerClassificationConfig::KIND {
            let most = table["answers"].as_u64().map_or(DEFAULT_ANSWERS, |most| most as usize);
            let commonest = AnswerList::commonest(&run.sources, most);
            // A saved model's list goes with its head, and so stays if it will do as well.
            let serves = |saved: &AnswerList| {
                saved.count() <= most && saved.coverage(&run.sources) >= commonest.coverage(&run.sources)
            };
            let answers = self.answers.take().filter(serves).unwrap_or(commonest);
            match self.answers.insert(answers).count() {
                0 => {
                    return Err(Fault::at(
                        "objectives",
                        "has `answer-classification`, and the data has no answers; add questions",
                    ));
                }
                count => table["answers"] = count.into(),
            }
        }
        Ok(())
    }
}

impl Course for Pairs {
    type Model = Task<AnyVlp>;
    type Sample = Sample;

    fn prepare(&self, example: Example, augment: Option<&mut Rng>) -> vlm_data::Result<Sample> {
        let maker = SampleMaker {
            takes: self.profile.vision.takes,
            images: match &self.origin {
                Origin::Composed(preprocessing) => preprocessing.images.as_ref(),
                Origin::DualEncoder(model) => model.image_processor(),
            },
            texts: self.texts().expect("it has been checked"),
            tags: self.profile.fusion.reads_tags,
            answers: self.answers.as_ref(),
            frames: self.frames,
        };
        maker.make(example, augment)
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
        let write = |answers| write_atomically(&folder.join(ANSWERS), |file| Ok(serde_json::to_writer(file, answers)?));
        Ok(self.answers.iter().try_for_each(write)?)
    }
}
