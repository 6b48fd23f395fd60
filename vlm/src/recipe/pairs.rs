//! The course for a composed model, or for CLIP or SigLIP.

use std::path::Path;

use burn::tensor::Device;
use serde_json::{Value, json};
use vlm_core::settings::Fault;
use vlm_core::{AnyFusion, AnyText, Batch, ClassScores, Content, Init, Model, PartConfig, Profile, Rng, VisualKind};
use vlm_data::Sample;
use vlm_data::dataset::{AnswerList, BOTTOM_UP, Example, SampleMaker, Seen, Source};
use vlm_data::picture::ImageProcessor;
use vlm_fusion::{AnyVlp, Vlp};
use vlm_models::{Composed, ModelFiles, ModelKind, Preprocessing, Pretrained, Registry, Save, Sizes};
use vlm_objectives::{
    AnswerClassificationConfig, ContrastiveConfig, FrameClassificationConfig, MaskedLanguageConfig, ReplyDecoderConfig,
    Task,
};

use super::{Course, Recipe, Run};
use crate::{LoadOptions, Result, Towers};

/// As many as VQA's classifiers have.
const DEFAULT_ANSWERS: usize = 3129;

/// The kinds of head that have named classes, and the setting that counts them.
const CLASSIFIERS: [(&str, &str); 2] =
    [(AnswerClassificationConfig::KIND, "answers"), (FrameClassificationConfig::KIND, "classes")];

pub(super) struct Pairs {
    origin: Origin,
    profile: Profile,
    replies: bool,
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
    let replies = task.objective::<ReplyDecoderConfig>().is_some();
    let course = Pairs { origin, profile: task.model().profile(), replies, frames: run.config.frames };
    Ok((task.with_mixing(recipe.mixing), course, new_parts))
}

/// It stands for its source's extractor and sizes. A source that begins with many bad ones is given up later.
fn first_example(source: &Source) -> Option<Example> {
    source.examples().take(100).flatten().next()
}

fn is_classifier(name: &str) -> bool {
    CLASSIFIERS.iter().any(|(kind, _)| name.starts_with(kind))
}

/// Gives a preset the sizes that stored regions decide.
fn fit_sizes(sizes: &mut Sizes, example: &Example) {
    if let Some(Seen::Regions(regions)) = &example.seen {
        sizes.feature_width.get_or_insert(regions.width);
    }
    if let Some(scores) = example.fields.get().and_then(|ClassScores(all)| all.first()) {
        sizes.classes.get_or_insert(scores.len());
        sizes.background.get_or_insert(if example.extractor.as_deref() == Some(BOTTOM_UP) {
            0
        } else {
            scores.len() - 1
        });
    }
}

/// Settles the extractor and the classes, and gives the objectives' `tables` what the tokenizer or the data decides.
fn fit_to_data(
    task: Task<AnyVlp>,
    preprocessing: &mut Preprocessing,
    tables: &mut [Value],
    firsts: &[Example],
    run: &Run,
) -> Result<Task<AnyVlp>> {
    let lacks = || Fault::at("model.pretrained", "was saved without a tokenizer; save it with its `Preprocessing`");
    let tokenizer = &preprocessing.texts.as_ref().ok_or_else(lacks)?.tokenizer;
    let mask = ["[MASK]", "<mask>"].into_iter().find_map(|token| tokenizer.id(token));
    preprocessing.images = preprocessing.images.take().map(ImageProcessor::uniform);
    for example in firsts.iter().filter(|_| task.model().profile().vision.takes == VisualKind::Regions) {
        preprocessing.check_extractor(example)?;
        preprocessing.extractor = preprocessing.extractor.take().or(example.extractor.as_deref().map(Into::into));
    }
    let saved = preprocessing.answers.clone();
    for table in tables {
        if let (true, Some(id)) = (table["kind"] == MaskedLanguageConfig::KIND && table["mask_id"].is_null(), mask) {
            table["mask_id"] = id.into();
        }
        let Some((kind, key)) = CLASSIFIERS.into_iter().find(|(kind, _)| table["kind"] == *kind) else { continue };
        let most = table[key].as_u64().map_or(DEFAULT_ANSWERS, |most| most as usize);
        let commonest = AnswerList::commonest(&run.sources, most);
        // A saved model's list goes with its head, and so stays if it will do as well.
        let serves = |saved: &AnswerList| {
            saved.names().len() <= most && saved.coverage(&run.sources) >= commonest.coverage(&run.sources)
        };
        let answers = preprocessing.answers.take().filter(serves).unwrap_or(commonest);
        match preprocessing.answers.insert(answers).names().len() {
            0 => {
                return Err(Fault::at(
                    "objectives",
                    format!("has `{kind}`, and the data has no {key}; add labelled items"),
                )
                .into());
            }
            count => table[key] = count.into(),
        }
        if let (AnswerClassificationConfig::KIND, None, Some(first)) = (kind, table.get("pictures"), firsts.first()) {
            table["pictures"] = (1 + first.views.len()).into();
        }
    }
    // A head's outputs stand for the answers of its own list, even where another is as long.
    Ok(task.retain(|name, _| preprocessing.answers == saved || !is_classifier(name)))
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
