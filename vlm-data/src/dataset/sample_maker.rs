use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use vlm_core::{Answers, Prompt, Rng, VisualKind};
use xxhash_rust::xxh3::xxh3_64;

use super::{Example, Seen, Source, Words};
use crate::picture::{ImageProcessor, ImageSource};
use crate::text::TextProcessor;
use crate::{Regions, Result, Sample, VisualSample};

/// The answers that a classifier chooses among, in the order of its outputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct AnswerList(HashMap<String, usize>);

impl AnswerList {
    /// The `most` commonest best answers to the questions in `sources`.
    pub fn commonest(sources: &[Source], most: usize) -> Self {
        let mut counts = HashMap::<String, usize>::new();
        best_answers(sources).for_each(|answer| *counts.entry(answer).or_default() += 1);
        let mut ranked: Vec<_> = counts.into_iter().map(|(answer, count)| (Reverse(count), answer)).collect();
        ranked.sort();
        ranked.into_iter().take(most).map(|(_, answer)| answer).collect::<Vec<_>>().into()
    }

    /// The share of the questions in `sources` whose best answer it has; `None` if there is no question.
    pub fn coverage(&self, sources: &[Source]) -> Option<f64> {
        let (known, all) = best_answers(sources)
            .fold((0, 0), |(known, all), it| (known + u64::from(self.0.contains_key(&it)), all + 1));
        (all > 0).then(|| known as f64 / f64::from(all))
    }

    /// How many it has.
    pub fn count(&self) -> usize {
        self.0.len()
    }
}

fn best_answers(sources: &[Source]) -> impl Iterator<Item = String> {
    sources.iter().flat_map(Source::examples).flatten().filter_map(|example| match example.words? {
        Words::Question(_, answers) => answers.into_iter().next().map(|(answer, _)| answer),
        _ => None,
    })
}

impl From<Vec<String>> for AnswerList {
    fn from(answers: Vec<String>) -> Self {
        Self(answers.into_iter().zip(0..).collect())
    }
}

impl From<AnswerList> for Vec<String> {
    fn from(list: AnswerList) -> Self {
        let mut answers: Vec<_> = list.0.into_iter().collect();
        answers.sort_by_key(|&(_, number)| number);
        answers.into_iter().map(|(answer, _)| answer).collect()
    }
}

/// Turns [`Example`]s into the [`Sample`]s that one composed model takes.
#[derive(Debug, Clone, Copy)]
pub struct SampleMaker<'a> {
    /// What the vision encoder takes. A picture will do as a clip of one frame, and a clip's middle frame as a picture.
    pub takes: VisualKind,
    /// For pictures and frames; a model of region features has none.
    pub images: Option<&'a ImageProcessor>,
    /// For texts and tags.
    pub texts: &'a TextProcessor,
    /// Whether the fusion reads tags.
    pub tags: bool,
    /// With it, a question's answers are labels. Without it, the best one ends the text, whose [`Prompt`] the question is.
    pub answers: Option<&'a AnswerList>,
    /// The frames of a clip.
    pub frames: usize,
}

impl SampleMaker<'_> {
    /// With `augment`, a picture without boxes is cropped and mirrored at random, and a clip's frames all alike.
    ///
    /// # Errors
    ///
    /// If the example cannot be read, or is not of a kind that the model takes.
    pub fn make(&self, example: Example, augment: Option<&mut Rng>) -> Result<Sample> {
        let mut fields = example.fields.clone();
        if self.answers.is_some() && fields.get::<Answers>().is_none() {
            fields.insert(Answers(Vec::new()));
        }
        let text = match (&example.words, self.answers) {
            (None, _) => String::new(),
            (Some(Words::Caption(caption)), _) => caption.clone(),
            (Some(Words::Question(question, answers)), Some(list)) => {
                let known = answers.iter().filter_map(|(answer, score)| Some((*list.0.get(answer)?, *score)));
                // A question whose answers are all unknown still counts, and nothing scores for it.
                fields.insert(Answers(std::iter::once((0, 0.0)).chain(known).collect()));
                question.clone()
            }
            (Some(Words::Question(question, answers)), None) => {
                let asked = self.texts.prepare(question).map_err(|error| example.fault(error))?;
                fields.insert(Prompt(asked.words.end.max(1)));
                answers.iter().take(1).fold(question.clone(), |question, (answer, _)| format!("{question} {answer}"))
            }
            (Some(Words::Dialogue(turns)), _) => turns.as_flattened().join(" "),
        };
        if example.words.is_some() && text.trim().is_empty() {
            return Err(example.fault("has a blank text; write one"));
        }
        let named = |error| example.fault(error);
        let text = match &example.subtitles {
            Some(subtitles) => self.texts.prepare_pair(&text, subtitles),
            None => self.texts.prepare(&text),
        };
        let tags = self.tags.then(|| self.texts.prepare(example.tags.as_deref().unwrap_or_default())).transpose();
        let (text, tags, visual) = (text.map_err(named)?, tags.map_err(named)?, self.visual(&example, augment)?);
        Ok(Sample { visual, text, tags, picture_id: Some(xxh3_64(example.name.as_bytes())), fields })
    }

    fn visual(&self, example: &Example, augment: Option<&mut Rng>) -> Result<VisualSample> {
        let images = match (&example.seen, self.takes, self.images) {
            (None, ..) => return Ok(Regions { width: 1, features: Vec::new(), boxes: Vec::new() }.into()),
            (Some(Seen::Regions(regions)), VisualKind::Regions, _) => return Ok(regions.clone().into()),
            (_, VisualKind::Regions, _) | (.., None) => {
                return Err(
                    example.fault("has no region features, which the model reads; give the source its `features`")
                );
            }
            (.., Some(images)) => images,
        };
        let seed = augment.filter(|_| self.takes != VisualKind::Boxed).map(|rng| rng.fork());
        let prepare = |picture: &ImageSource| match seed.clone() {
            Some(mut rng) => images.prepare_augmented(picture, &mut rng),
            None => images.prepare(picture),
        };
        let mut pictures = example.pictures(if self.takes == VisualKind::Frames { self.frames } else { 1 }, prepare)?;
        match (self.takes, &example.seen) {
            (VisualKind::Frames, _) => Ok(VisualSample::Frames(pictures)),
            (VisualKind::Boxed, Some(Seen::Boxed(_, boxes))) => {
                Ok(VisualSample::Boxed(pictures.remove(0), boxes.clone()))
            }
            (VisualKind::Boxed, _) => {
                Err(example.fault("has no boxes, which the model reads; give the source its `boxes`"))
            }
            _ => Ok(pictures.remove(0).into()),
        }
    }
}
