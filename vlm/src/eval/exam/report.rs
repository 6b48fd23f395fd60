use std::collections::BTreeMap;

use serde::Serialize;
use vlm_core::Boxes;
use vlm_data::dataset::{Label, Step};

use super::{Given, Item, Subject};
use crate::eval::metrics::{self, Written, mean};
use crate::{Error, Result};

/// What a model said for one item.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Response {
    /// The picture or video.
    pub name: String,
    /// What was asked of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// What is scored.
    pub given: Given,
}

/// How a model did in an [`Exam`](super::Exam).
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The items that were scored.
    pub items: usize,
    /// What could not be read, and counts for nothing.
    pub skipped: usize,
    /// The [`Subject`]'s metrics by name, times 100 but for `mae`. Where items have groups, `consistency` is the share of those that are wholly right.
    #[serde(flatten)]
    pub scores: BTreeMap<&'static str, f64>,
    /// The accuracy on each type of question that the data names, in percent.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_type: BTreeMap<String, f64>,
}

type Scores = Vec<(&'static str, f64)>;

impl Report {
    /// `None` if nothing was answered.
    pub(super) fn of(subject: Subject, items: &[Item], unread: usize) -> Result<Option<Self>> {
        let answered: Vec<_> = items.iter().filter(|item| item.given.is_some()).collect();
        let misfit = || Error::Run(format!("what it gave does not fit {}", subject.item()));
        let (mut scores, earned) = measure(subject, &answered).ok_or_else(misfit)?;
        let by = |key: fn(&Item) -> Option<&String>| {
            let mut parts = BTreeMap::<String, Vec<f64>>::new();
            let keyed = answered.iter().zip(&earned).filter_map(|(item, &earned)| Some((key(item)?, earned)));
            keyed.for_each(|(key, earned)| parts.entry(key.clone()).or_default().push(earned));
            parts
        };
        let (types, groups) = (by(|item| item.kind.as_ref()), by(|item| item.group.as_ref()));
        scores.extend((!earned.is_empty()).then(|| ("accuracy", mean(earned.iter().copied()))));
        let wholly_right = groups.values().map(|earned| f64::from(earned.iter().all(|&it| it >= 1.0)));
        scores.extend((!groups.is_empty()).then(|| ("consistency", mean(wholly_right))));
        Ok((!answered.is_empty()).then(|| Self {
            items: answered.len(),
            skipped: unread + items.len() - answered.len(),
            scores: scores
                .into_iter()
                .map(|(name, score)| (name, if name == "mae" { score } else { 100.0 * score }))
                .collect(),
            by_type: types.into_iter().map(|(kind, earned)| (kind, 100.0 * mean(earned.into_iter()))).collect(),
        }))
    }
}

/// The metrics beside accuracy, and if there is that, what each item earns toward it. `None` if a reply is of the wrong kind.
fn measure(subject: Subject, items: &[&Item]) -> Option<(Scores, Vec<f64>)> {
    let texts =
        || items.iter().map(|&item| Some((item.given.as_ref()?.text()?, &item.accepted))).collect::<Option<Vec<_>>>();
    let corpus = |split: fn(&str) -> Vec<String>| -> Option<Vec<_>> {
        Some(
            texts()?
                .iter()
                .map(|(given, accepted)| Written::new(given, accepted.iter().map(|it| &it.0), split))
                .collect(),
        )
    };
    let labelled = items.iter().map(|item| item.given.as_ref().zip(item.label.as_ref()));
    Some(match subject {
        Subject::Answers => {
            (Vec::new(), texts()?.iter().map(|(given, accepted)| metrics::vqa_accuracy(given, accepted)).collect())
        }
        Subject::Captions | Subject::Dialogue => {
            let corpus = corpus(metrics::caption_words)?;
            let bleu = ["bleu_1", "bleu_2", "bleu_3", "bleu_4"].into_iter().zip(metrics::caption_bleu(&corpus));
            (
                bleu.chain([("cider_d", metrics::cider_d(&corpus)), ("rouge_l", metrics::rouge_l(&corpus))]).collect(),
                Vec::new(),
            )
        }
        Subject::Translation => {
            (vec![("bleu", metrics::translation_bleu(&corpus(metrics::translation_words)?))], Vec::new())
        }
        Subject::TextRecognition => {
            let pairs =
                texts()?.into_iter().flat_map(|(given, accepted)| accepted.iter().map(move |it| (given, &*it.0)));
            (vec![("character_error_rate", metrics::character_error_rate(pairs))], Vec::new())
        }
        Subject::Classes => {
            let pairs = texts()?.into_iter().map(|(given, accepted)| {
                let (given, mut accepted) = (given.to_lowercase(), accepted.iter().map(|it| it.0.to_lowercase()));
                Some((accepted.clone().find(|it| *it == given).or(accepted.next())?, given))
            });
            let pairs = pairs.collect::<Option<Vec<_>>>()?;
            (
                vec![("f1", metrics::macro_f1(&pairs))],
                pairs.iter().map(|(truth, given)| f64::from(truth == given)).collect(),
            )
        }
        Subject::Choices => choices(labelled)?,
        Subject::Regions => {
            let is_near = |pair| match pair {
                Some((&Given::Region(given), &Label::Region(truth))) => {
                    Some(f64::from(Boxes::overlap(given, truth) > 0.5))
                }
                _ => None,
            };
            (Vec::new(), labelled.map(is_near).collect::<Option<_>>()?)
        }
        Subject::Ratings => {
            let numbers = |pair| match pair {
                Some((&Given::Number(given), &Label::Number(truth))) => Some([given, truth].map(f64::from)),
                _ => None,
            };
            let pairs = labelled.map(numbers).collect::<Option<Vec<_>>>()?;
            (
                vec![("mae", metrics::mean_absolute_error(&pairs)), ("correlation", metrics::correlation(&pairs))],
                Vec::new(),
            )
        }
        Subject::Frames => (frames(labelled)?, Vec::new()),
    })
}

fn choices<'a>(items: impl Iterator<Item = Option<(&'a Given, &'a Label)>>) -> Option<(Scores, Vec<f64>)> {
    let (mut ranks, mut gains) = (Vec::new(), Vec::new());
    for item in items {
        let (Given::Scores(scores), Label::Choice { right, relevance }) = item? else { return None };
        ranks.push(metrics::rank(scores.iter().enumerate().map(|(at, score)| (score, at == *right)))?);
        gains.extend(relevance.iter().any(|&it| it > 0.0).then(|| metrics::ndcg(scores, relevance)));
    }
    let mut scores = vec![("mrr", mean(ranks.iter().map(|&rank| (rank as f64).recip())))];
    scores.extend((!gains.is_empty()).then(|| ("ndcg", mean(gains.into_iter()))));
    Some((scores, ranks.iter().map(|&rank| f64::from(rank == 1)).collect()))
}

fn frames<'a>(items: impl Iterator<Item = Option<(&'a Given, &'a Label)>>) -> Option<Scores> {
    let (mut right, mut found) = (Vec::new(), Vec::new());
    for item in items {
        let (Given::Frames(timeline), Label::Steps(steps)) = item? else { return None };
        right.extend(timeline.frames.iter().map(|(moment, class)| f64::from(Step::label_at(steps, *moment) == class)));
        let mut by_class = BTreeMap::<&str, bool>::new();
        for step in steps {
            *by_class.entry(&step.label).or_default() |=
                timeline.peaks.get(&step.label).is_some_and(|&peak| step.covers(peak));
        }
        found.extend(by_class.into_values().map(f64::from));
    }
    Some(vec![("frame_accuracy", mean(right.into_iter())), ("step_recall", mean(found.into_iter()))])
}
