use std::collections::BTreeMap;

use serde::Serialize;
use vlm_adapters::Aggregation;

use super::{Question, QuestionSet, VideoQa, VideoQuestions};

/// How each setting did.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Videos that were read.
    pub videos: usize,
    /// Questions about those.
    pub questions: usize,
    /// Videos left out, with their questions, because they could not be read.
    pub skipped: usize,
    /// Questions whose right answer is not among the choices.
    pub unanswerable: usize,
    /// What made an answer right.
    pub scoring: Scoring,
    /// The judge, if there was one.
    pub judge: Option<JudgeIdentity>,
    /// How many questions there were of each kind.
    pub kinds: BTreeMap<String, usize>,
    /// One for each number of frames with each aggregation.
    pub results: Vec<Row>,
}

/// What makes an answer right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scoring {
    /// It is the best of the given choices.
    Choices,
    /// It equals the right one, once both are [normalised](super::normalise).
    Match,
    /// A judge says so.
    Judge,
}

/// Which judge it was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct JudgeIdentity {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// One setting's result.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The frames that were asked for.
    pub frames: usize,
    /// The aggregation's name.
    pub aggregate: String,
    /// Questions answered rightly.
    pub right: usize,
    /// Questions that did not fit in the model's context beside the frames. They count as wrong.
    pub too_long: usize,
    /// In percent; `None` if no question fitted.
    pub accuracy: Option<f64>,
    /// The judge's mean score, from 0 to 5.
    pub score: Option<f64>,
    /// In percent, for each kind of question.
    pub by_kind: BTreeMap<String, f64>,
}

/// One answer under one setting.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Response {
    /// The video's path.
    pub video: String,
    /// The frames that were asked for.
    pub frames: usize,
    /// The aggregation's name.
    pub aggregate: String,
    /// The question, without the prompt around it.
    pub question: String,
    /// The right answer.
    pub expected: String,
    /// The model's; `None` if the question did not fit in its context.
    pub given: Option<String>,
    /// Whether it counts as right.
    #[serde(rename = "right")]
    pub is_right: bool,
    /// The judge's score.
    pub score: Option<f32>,
}

impl Response {
    /// Not yet scored.
    pub(super) fn new(
        item: &VideoQuestions,
        asked: &Question,
        (frames, aggregation): (usize, Aggregation),
        given: Option<String>,
    ) -> Self {
        let (video, aggregate) = (item.video.display().to_string(), aggregation.to_string());
        let (question, expected) = (asked.text.clone(), asked.answer.clone());
        Self { video, frames, aggregate, question, expected, given, is_right: false, score: None }
    }
}

impl Report {
    pub(super) fn new(settings: &VideoQa, set: &QuestionSet) -> Self {
        let rows = settings.frames.iter().flat_map(|&frames| {
            settings.aggregations.iter().map(move |it| Row { frames, aggregate: it.to_string(), ..Row::default() })
        });
        let scoring = match (settings.judge, set.choices.is_empty()) {
            (Some(_), _) => Scoring::Judge,
            (None, true) => Scoring::Match,
            (None, false) => Scoring::Choices,
        };
        let judge = settings.judge.map(|judge| JudgeIdentity { name: judge.name(), version: judge.version() });
        Self {
            videos: 0,
            questions: 0,
            skipped: 0,
            unanswerable: 0,
            scoring,
            judge,
            kinds: BTreeMap::new(),
            results: rows.collect(),
        }
    }

    /// Takes in one video's responses, which are row after row. Until [`finish`](Self::finish), the means are sums.
    pub(super) fn add(&mut self, VideoQuestions { questions, .. }: &VideoQuestions, responses: &[Response]) {
        (self.videos, self.questions) = (self.videos + 1, self.questions + questions.len());
        questions.iter().for_each(|question| *self.kinds.entry(question.kind.clone()).or_default() += 1);
        for (row, responses) in self.results.iter_mut().zip(responses.chunks(questions.len().max(1))) {
            for (question, response) in questions.iter().zip(responses) {
                row.right += usize::from(response.is_right);
                row.too_long += usize::from(response.given.is_none());
                response.score.into_iter().for_each(|score| *row.score.get_or_insert(0.0) += f64::from(score));
                *row.by_kind.entry(question.kind.clone()).or_default() += f64::from(response.is_right);
            }
        }
    }

    pub(super) fn finish(mut self) -> Self {
        for row in &mut self.results {
            row.accuracy = (row.too_long < self.questions).then(|| 100.0 * row.right as f64 / self.questions as f64);
            row.score = row.score.map(|sum| sum / self.questions as f64);
            row.by_kind.iter_mut().for_each(|(kind, right)| *right *= 100.0 / self.kinds[kind] as f64);
        }
        self
    }
}
