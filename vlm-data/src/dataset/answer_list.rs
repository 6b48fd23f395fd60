use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Label, Source, Step, Words};

/// The answers or classes that a head chooses among, in the order of its outputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct AnswerList {
    names: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl AnswerList {
    /// The `most` commonest of the best answers to the questions in `sources`, and of the classes of their steps.
    pub fn commonest(sources: &[Source], most: usize) -> Self {
        let mut counts = HashMap::<String, usize>::new();
        best_answers(sources).for_each(|answer| *counts.entry(answer).or_default() += 1);
        let mut ranked: Vec<_> = counts.into_iter().map(|(answer, count)| (Reverse(count), answer)).collect();
        ranked.sort();
        ranked.into_iter().take(most).map(|(_, answer)| answer).collect::<Vec<_>>().into()
    }

    /// The share of those in `sources` that it has; `None` if there is none.
    pub fn coverage(&self, sources: &[Source]) -> Option<f64> {
        let (known, all) = best_answers(sources)
            .fold((0, 0), |(known, all), it| (known + u64::from(self.number(&it).is_some()), all + 1));
        (all > 0).then(|| known as f64 / f64::from(all))
    }

    /// Each, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The place of one.
    pub fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }
}

fn best_answers(sources: &[Source]) -> impl Iterator<Item = String> {
    sources.iter().flat_map(Source::examples).flatten().flat_map(|example| match example.words {
        Some(Words::Question(_, answers)) => answers.into_iter().take(1).map(|(answer, _)| answer).collect(),
        Some(Words::Labelled(_, Label::Steps(steps))) => {
            steps.into_iter().map(|step| step.label).chain([Step::BACKGROUND.into()]).collect()
        }
        _ => Vec::new(),
    })
}

impl From<Vec<String>> for AnswerList {
    fn from(names: Vec<String>) -> Self {
        Self { numbers: names.iter().cloned().zip(0..).collect(), names }
    }
}

impl From<AnswerList> for Vec<String> {
    fn from(list: AnswerList) -> Self {
        list.names
    }
}
