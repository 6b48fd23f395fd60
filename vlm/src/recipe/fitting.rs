//! What a recipe's data decides about a composed model.

use serde_json::Value;
use vlm_core::settings::Fault;
use vlm_core::{ClassScores, Model, PartConfig, Spec, VisualKind};
use vlm_data::dataset::{AnswerList, BOTTOM_UP, Example, Label, Seen, Source, Words};
use vlm_data::picture::ImageProcessor;
use vlm_fusion::AnyVlp;
use vlm_models::{Preprocessing, Sizes};
use vlm_objectives::{
    AnswerClassificationConfig, FrameClassificationConfig, MaskedLanguageConfig, MaskedVisionConfig, MatchingConfig,
    MultipleChoiceConfig, Negatives, RegionChoiceConfig, RegressionConfig, ReplyDecoderConfig, Task, VisualTarget,
};

use super::Run;
use crate::Result;

/// As many as VQA's classifiers have.
const DEFAULT_ANSWERS: usize = 3129;
/// The kinds of head that have named classes, and the setting that counts them.
const CLASSIFIERS: [(&str, &str); 2] =
    [(AnswerClassificationConfig::KIND, "answers"), (FrameClassificationConfig::KIND, "classes")];
/// How many examples of each source are looked through for a label.
const MOST_SEARCHED: usize = 10_000;

/// It stands for its source's extractor and sizes. A source that begins with many bad ones is given up later.
pub(super) fn first_example(source: &Source) -> Option<Example> {
    source.examples().take(100).flatten().next()
}

pub(super) fn is_classifier(name: &str) -> bool {
    CLASSIFIERS.iter().any(|(kind, _)| name.starts_with(kind))
}

/// Gives a preset the sizes that stored regions decide.
pub(super) fn fit_sizes(sizes: &mut Sizes, example: &Example) {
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
pub(super) fn fit_to_data(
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
    preprocessing.frames = (task.model().profile().vision.takes == VisualKind::Frames).then_some(run.config.frames);
    if CLASSIFIERS.iter().all(|(kind, _)| tables.iter().any(|table| table["kind"] == *kind)) {
        return Err(Fault::at(
            "objectives",
            "has two kinds of classifier, and a model has one list of classes; keep one",
        )
        .into());
    }
    let saved = preprocessing.answers.clone();
    for table in tables {
        if let (true, Some(id)) = (table["kind"] == MaskedLanguageConfig::KIND && table["mask_id"].is_null(), mask) {
            table["mask_id"] = id.into();
        }
        // A published head has layers of its own, and is kept only if these are the same.
        let own = task.specs().iter().map(|it| &it.spec).find(|it| table["kind"] == *it.kind);
        for (key, value) in ["head", "last_word", "pooler", "transformer", "max_length", "start_id", "tied", "causal"]
            .into_iter()
            .filter_map(|key| Some((key, own?.settings.get(key)?)))
        {
            table.as_object_mut().map(|table| table.entry(key).or_insert(value.clone()));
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
        if let (AnswerClassificationConfig::KIND, None, Some(first)) =
            (kind, table.get("pictures"), firsts.iter().find(|it| matches!(it.words, Some(Words::Question(..)))))
        {
            table["pictures"] = (1 + first.views.len()).into();
        }
    }
    // A head's outputs stand for the answers of its own list, even where another is as long.
    Ok(task.retain(|name, _| preprocessing.answers == saved || !is_classifier(name)))
}

/// Refuses an objective that the data gives nothing to learn from.
pub(super) fn check_labels(objective: &Spec, sources: &[Source]) -> Result<(), Fault> {
    let (what, has): (_, fn(&Example) -> bool) = match objective.kind.as_str() {
        MultipleChoiceConfig::KIND => {
            ("a `choice`", |it| matches!(it.words, Some(Words::Labelled(_, Label::Choice { .. }))))
        }
        RegionChoiceConfig::KIND => ("a `box`", |it| matches!(it.words, Some(Words::Labelled(_, Label::Region(_))))),
        RegressionConfig::KIND => ("a `value`", |it| matches!(it.words, Some(Words::Labelled(_, Label::Number(_))))),
        ReplyDecoderConfig::KIND => ("an `answer`", |it| matches!(it.words, Some(Words::Question(..)))),
        MatchingConfig::KIND if objective.config().is_ok_and(|it: MatchingConfig| it.negatives == Negatives::Tags) => {
            ("tags", |it| it.tags.as_ref().is_some_and(|tags| !tags.trim().is_empty()))
        }
        MaskedVisionConfig::KIND => match objective.config::<MaskedVisionConfig>().map(|it| it.target) {
            Ok(VisualTarget::HardLabels { .. } | VisualTarget::SoftLabels { .. }) => {
                ("class scores for its regions or patches", |it| it.fields.get::<ClassScores>().is_some())
            }
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    if sources.iter().any(|source| source.examples().take(MOST_SEARCHED).flatten().any(|example| has(&example))) {
        return Ok(());
    }
    let problem = format!(
        "`{}` needs {what}, which no example has; give other data, or list other `[[objectives]]`",
        objective.kind
    );
    Err(Fault::at("objectives", problem))
}
