use std::collections::BTreeMap;

use serde::Serialize;

use super::{Item, Subject};
use crate::eval::metrics::{self, Written, mean};

/// What a model said for one item.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Response {
    /// The picture or video.
    pub name: String,
    /// What was asked of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The text that is scored.
    pub given: String,
}

/// How a model did in an [`Exam`](super::Exam).
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The items that were scored.
    pub items: usize,
    /// What could not be read, and counts for nothing.
    pub skipped: usize,
    /// The [`Subject`]'s metrics by name, times 100.
    #[serde(flatten)]
    pub scores: BTreeMap<&'static str, f64>,
    /// The accuracy on each type of question that the data names, in percent.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub by_type: BTreeMap<String, f64>,
}

impl Report {
    /// `None` if nothing was answered.
    pub(super) fn of(subject: Subject, items: &[Item], unread: usize) -> Option<Self> {
        let answered: Vec<_> = items.iter().filter_map(|item| Some((item.given.as_deref()?, item))).collect();
        let corpus = |split: fn(&str) -> Vec<String>| -> Vec<_> {
            answered.iter().map(|(given, it)| Written::new(given, it.accepted.iter().map(|it| &it.0), split)).collect()
        };
        let mut by_type = BTreeMap::<String, Vec<f64>>::new();
        let scores = match subject {
            Subject::Answers => {
                let earned = answered.iter().map(|(given, item)| {
                    let earned = metrics::vqa_accuracy(given, &item.accepted);
                    item.kind.iter().for_each(|kind| by_type.entry(kind.clone()).or_default().push(earned));
                    earned
                });
                vec![("accuracy", mean(earned))]
            }
            Subject::Captions => {
                let corpus = corpus(metrics::caption_words);
                let bleu = ["bleu_1", "bleu_2", "bleu_3", "bleu_4"].into_iter().zip(metrics::caption_bleu(&corpus));
                bleu.chain([("cider_d", metrics::cider_d(&corpus)), ("rouge_l", metrics::rouge_l(&corpus))]).collect()
            }
            Subject::Translation => vec![("bleu", metrics::translation_bleu(&corpus(metrics::translation_words)))],
            Subject::TextRecognition => {
                let pairs = answered.iter().flat_map(|&(given, it)| it.accepted.iter().map(move |it| (given, &*it.0)));
                vec![("character_error_rate", metrics::character_error_rate(pairs))]
            }
        };
        (!answered.is_empty()).then(|| Self {
            items: answered.len(),
            skipped: unread + items.len() - answered.len(),
            scores: scores.into_iter().map(|(name, score)| (name, 100.0 * score)).collect(),
            by_type: by_type.into_iter().map(|(kind, earned)| (kind, 100.0 * mean(earned.into_iter()))).collect(),
        })
    }
}
