//! Scoring what a model answers, writes or picks out for pictures and videos, by each task's official metric.
//!
//! ```no_run
//! use vlm::eval::exam::{Exam, Manner, Subject};
//! use vlm::recipe::{Format, SourceConfig};
//!
//! let mut questions = SourceConfig::new(Format::Gqa, "gqa/testdev_balanced_questions.json");
//! questions.pictures = Some("gqa/images".into());
//! let exam = Exam::new(Subject::Answers, questions.open()?);
//! let mut model = vlm::LoadOptions::default().load_respondent(vlm::DEFAULT_ASSISTANT, exam.subject, &Manner::default())?;
//! println!("{:.1}%", exam.run(&mut *model, |_| {})?.scores["accuracy"]);
//! # Ok::<(), vlm::Error>(())
//! ```

mod assistant;
mod given;
mod report;
mod respondent;

use std::collections::HashMap;

pub use given::{Given, Timeline};
pub use report::{Report, Response};
pub use respondent::{Manner, Respondent};
use vlm_data::dataset::{Example, Label, Source, Words};

use crate::{Error, Result};

/// The items that a respondent gets at once.
const BATCH: usize = 16;

/// What a model is examined in, which decides the metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Short answers to questions, as in VQA and GQA: `accuracy`.
    Answers,
    /// Captions: `cider_d`, `bleu_1` to `bleu_4`, and `rouge_l`.
    Captions,
    /// Replies to questions, which hold any earlier turns, by the metrics of captions.
    Dialogue,
    /// The translation of a text about a picture, which is given as a question: `bleu`.
    Translation,
    /// The text in a picture, which is given as its caption: `character_error_rate`.
    TextRecognition,
    /// One class for each item, which may have two pictures: `accuracy` and `f1`.
    Classes,
    /// One of several texts or pictures: `accuracy`, `mrr`, and where relevance is given, `ndcg`.
    Choices,
    /// The box that a text refers to: `accuracy`, at an overlap above a half.
    Regions,
    /// A number: `mae` and `correlation`.
    Ratings,
    /// Each frame's class: `frame_accuracy` and `step_recall`.
    Frames,
}

impl Subject {
    /// Whether a text comes with each picture.
    fn asks(self) -> bool {
        !matches!(self, Self::Captions | Self::TextRecognition)
    }

    /// What each item must be.
    fn item(self) -> &'static str {
        match self {
            Self::Answers | Self::Dialogue | Self::Translation | Self::Classes => "a question with its answer",
            Self::Captions | Self::TextRecognition => "a picture with its text",
            Self::Choices => "a choice among texts or pictures",
            Self::Regions => "a text with its `box`",
            Self::Ratings => "one with a `value`",
            Self::Frames => "a video with its `steps`",
        }
    }
}

/// Labelled data, on which models are scored.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Exam {
    /// How they are scored.
    pub subject: Subject,
    /// Each question is an item, or each picture with all of its captions.
    pub source: Source,
    /// Only so many items are used, from the first on.
    pub limit: usize,
}

/// What the model is asked, and what would be right.
struct Item {
    question: Option<String>,
    accepted: Vec<(String, f32)>,
    label: Option<Label>,
    kind: Option<String>,
    group: Option<String>,
    /// None if it has been skipped.
    given: Option<Given>,
}

impl Exam {
    /// With every item.
    pub fn new(subject: Subject, source: Source) -> Self {
        Self { subject, source, limit: usize::MAX }
    }

    /// Sets the [`limit`](Self::limit).
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Puts each item to `model`, which never sees its answer. `hear` gets each response, or why an item is skipped.
    ///
    /// # Errors
    ///
    /// If the data is not of the subject's kind, the model fails, or no item can be read.
    pub fn run(&self, model: &mut dyn Respondent, mut hear: impl FnMut(vlm_data::Result<Response>)) -> Result<Report> {
        let (mut items, mut waiting, mut unread) = (Vec::<Item>::new(), Vec::new(), 0);
        // A picture's captions may lie anywhere in the data.
        let mut places = HashMap::<String, usize>::new();
        for example in self.source.examples() {
            let is_full = items.len() + unread >= self.limit;
            match example {
                _ if is_full && self.subject.asks() => break,
                Err(_) if is_full => {}
                Err(fault) => {
                    unread += 1;
                    hear(Err(fault));
                }
                Ok(mut example) => {
                    let item = self.take_answers(&mut example)?;
                    if let Some(&place) = places.get(&example.name) {
                        items[place].accepted.extend(item.accepted);
                    } else if !is_full {
                        places.extend(item.question.is_none().then(|| (example.name.clone(), items.len())));
                        items.push(item);
                        waiting.push(example);
                    }
                }
            }
            if waiting.len() == BATCH {
                put(model, &mut waiting, &mut items, &mut hear)?;
            }
        }
        put(model, &mut waiting, &mut items, &mut hear)?;
        Report::of(self.subject, &items, unread)?
            .ok_or_else(|| self.fault("has no item that could be read; mend what was said of each"))
    }

    /// Leaves `example` with its question alone, or with no words.
    fn take_answers(&self, example: &mut Example) -> Result<Item> {
        use Subject::*;

        let (question, accepted, label) = match (example.words.take(), self.subject) {
            (Some(Words::Question(question, accepted)), Answers | Dialogue | Translation | Classes) => {
                (Some(question), accepted, None)
            }
            (Some(Words::Caption(caption)), Captions | TextRecognition) => (None, vec![(caption, 1.0)], None),
            (Some(Words::Labelled(text, label @ Label::Choice { .. })), Choices)
            | (Some(Words::Labelled(text, label @ Label::Region(_))), Regions)
            | (Some(Words::Labelled(text, label @ Label::Number(_))), Ratings)
            | (Some(Words::Labelled(text, label @ Label::Steps(_))), Frames) => (Some(text), Vec::new(), Some(label)),
            _ => return Err(self.fault(&format!("has an item that is not {}; give only those", self.subject.item()))),
        };
        example.words = question.clone().map(|question| Words::Question(question, Vec::new()));
        Ok(Item { question, accepted, label, kind: example.kind.take(), group: example.group.take(), given: None })
    }

    fn fault(&self, problem: &str) -> Error {
        vlm_data::Error::content(self.source.name().as_ref(), problem).into()
    }
}

/// The `waiting` examples are those of the last `items`.
fn put(
    model: &mut dyn Respondent,
    waiting: &mut Vec<Example>,
    items: &mut [Item],
    hear: &mut impl FnMut(vlm_data::Result<Response>),
) -> Result<()> {
    let (replies, first) = (model.respond(waiting)?, items.len() - waiting.len());
    for ((example, item), reply) in waiting.drain(..).zip(&mut items[first..]).zip(replies) {
        item.given = reply.as_ref().ok().cloned();
        hear(reply.map(|given| Response { name: example.name, question: item.question.clone(), given }));
    }
    Ok(())
}
