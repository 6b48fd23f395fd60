use vlm_core::{Answers, Fields, FrameLabels, Prompt, Rating, Referent, Reply, RightChoice, Rng, VisualKind};
use xxhash_rust::xxh3::xxh3_64;

use super::readers::RegionsOf;
use super::{AnswerList, Example, Label, Seen, Step, Words};
use crate::picture::{ImageProcessor, ImageSource};
use crate::text::{TextProcessor, TokenIds};
use crate::{Regions, Result, Sample, VisualSample};

/// A field of a clip's sample: when each frame is shown, in seconds after the video's first.
#[derive(Debug, Clone, PartialEq)]
pub struct FrameMoments(pub Vec<f64>);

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
    /// With it, a question's answers are labels, as are the classes of a video's steps.
    pub answers: Option<&'a AnswerList>,
    /// Whether a question's best answer is a [`Reply`]. With neither, it ends the text, whose [`Prompt`] the question is.
    pub replies: bool,
    /// The pictures that a question must have, if that is fixed. A choice may have any number, and all else has one.
    pub pictures: Option<usize>,
    /// The frames of a clip.
    pub frames: usize,
}

impl SampleMaker<'_> {
    /// With `augment`, a picture without boxes is cropped and mirrored at random, and a clip's frames all alike.
    ///
    /// # Errors
    ///
    /// If the example cannot be read, or is not of a kind that the model takes.
    pub fn make(&self, example: Example, mut augment: Option<&mut Rng>) -> Result<Sample> {
        if let Some(Words::Caption(text)) = &example.words
            && text.trim().is_empty()
        {
            return Err(example.fault("has a blank text; write one"));
        }
        let wanted = match &example.words {
            Some(Words::Labelled(_, Label::Choice { .. })) => None,
            Some(Words::Question(..)) => self.pictures,
            _ => Some(1),
        };
        if let Some(wanted) = wanted.filter(|&wanted| wanted != 1 + example.views.len()) {
            return Err(example.fault(format!(
                "is one of {}, and the model takes {wanted} pictures at once; give that many",
                1 + example.views.len()
            )));
        }
        let (mut fields, named) = (example.fields.clone(), |error| example.fault(error));
        let text = self.text(&example, &mut fields).map_err(named)?;
        let joined = |second: Option<&str>| match (second, &example.subtitles) {
            (Some(second), Some(subtitles)) => self.texts.prepare_pair(&format!("{text} {second}"), subtitles),
            (Some(second), None) => self.texts.prepare_pair(&text, second),
            (None, Some(subtitles)) => self.texts.prepare_pair(&text, subtitles),
            (None, None) => self.texts.prepare(&text),
        };
        let choices = example.choices.iter().map(|it| joined(Some(it))).collect::<Result<_>>().map_err(named)?;
        let ids = joined(None).map_err(named)?;
        if matches!(example.words, Some(Words::Question(..) | Words::Labelled(..))) && fields.get::<Prompt>().is_none()
        {
            // None of it is to be written.
            fields.insert(Prompt(ids.ids.len()));
        }
        let mut sample = self.showing(&example, &ids, fields, augment.as_deref_mut())?;
        let view = |view: &Example| self.showing(view, &ids, view.fields.clone(), augment.as_deref_mut());
        (sample.views, sample.choices) = (example.views.iter().map(view).collect::<Result<_>>()?, choices);
        if let Some(Words::Labelled(_, label)) = &example.words {
            self.label(label, &mut sample.fields);
        }
        Ok(sample)
    }

    fn text(&self, example: &Example, fields: &mut Fields) -> Result<String> {
        if self.answers.is_some() && fields.get::<Answers>().is_none() {
            fields.insert(Answers(Vec::new()));
        }
        let (question, answers) = match &example.words {
            None => return Ok(String::new()),
            Some(Words::Caption(text)) => return Ok(text.clone()),
            Some(Words::Labelled(text, _)) => return self.fitted(text, example, 0),
            Some(Words::Dialogue(turns)) => return Ok(turns.as_flattened().join(" ")),
            Some(Words::Question(question, answers)) => (question, answers),
        };
        if let Some(list) = self.answers {
            let known = answers.iter().filter_map(|(answer, score)| Some((list.number(answer)?, *score)));
            // A question whose answers are all unknown still counts, and nothing scores for it.
            fields.insert(Answers(std::iter::once((0, 0.0)).chain(known).collect()));
        }
        if let (true, Some((best, _))) = (self.replies, answers.first()) {
            let TokenIds { ids, words, .. } = self.texts.prepare(best)?;
            fields.insert(Reply(ids[words.start..ids.len().min(words.end + 1)].into()));
        }
        if self.answers.is_some() || self.replies {
            return self.fitted(question, example, 0);
        }
        // The same room for the answer, whether or not that is known.
        let question = self.fitted(question, example, self.texts.max_length / 4)?;
        fields.insert(Prompt(self.texts.prepare(&question)?.words.end.max(1)));
        Ok(answers.iter().take(1).fold(question, |question, (answer, _)| format!("{question} {answer}")))
    }

    /// As much of a question's end as leaves room for `reserved` tokens, or for the longest choice.
    fn fitted(&self, question: &str, example: &Example, reserved: usize) -> Result<String> {
        let lengths = example.choices.iter().map(|choice| self.texts.prepare(choice).map(|it| it.words.len() + 1));
        let longest = lengths.collect::<Result<Vec<_>>>()?.into_iter().max();
        Ok(self.texts.keep_end(question, longest.unwrap_or(reserved).min(self.texts.max_length / 2))?.into())
    }

    fn label(&self, label: &Label, fields: &mut Fields) {
        match label {
            Label::Choice { right, .. } => fields.insert(RightChoice(*right)),
            Label::Region(corners) => fields.insert(Referent(*corners)),
            Label::Number(number) => fields.insert(Rating(*number)),
            Label::Steps(steps) => {
                let class = |&moment: &f64| self.answers?.number(Step::label_at(steps, moment));
                let labels = fields.get().map(|FrameMoments(moments)| FrameLabels(moments.iter().map(class).collect()));
                labels.into_iter().for_each(|labels| fields.insert(labels));
            }
        }
    }

    fn showing(
        &self,
        example: &Example,
        text: &TokenIds,
        mut fields: Fields,
        augment: Option<&mut Rng>,
    ) -> Result<Sample> {
        let tags = self.tags.then(|| self.texts.prepare(example.tags.as_deref().unwrap_or_default())).transpose();
        let tags = tags.map_err(|error| example.fault(error))?;
        let sample = Sample::new(self.visual(example, &mut fields, augment)?, text.clone());
        Ok(Sample { tags, fields, ..sample.with_picture_id(xxh3_64(example.name.as_bytes())) })
    }

    fn visual(&self, example: &Example, fields: &mut Fields, augment: Option<&mut Rng>) -> Result<VisualSample> {
        let images = match (&example.seen, self.takes, self.images) {
            (None, ..) => return Ok(Regions { width: 1, features: Vec::new(), boxes: Vec::new() }.into()),
            (Some(Seen::Regions(regions)), VisualKind::Regions, _) => return Ok(regions.clone().into()),
            (_, VisualKind::Regions, _) | (.., None) => {
                return Err(
                    example.fault("has no region features, which the model reads; give them as the `features` of a recipe or of `vlm eval`")
                );
            }
            (Some(Seen::Regions(regions)), VisualKind::Boxed, Some(images)) => {
                let lacks = || example.fault("has no picture under its regions; give the source its `pictures`");
                let RegionsOf(path) = fields.get().ok_or_else(lacks)?;
                return Ok(VisualSample::Boxed(images.prepare(&path.clone().into())?, regions.boxes.clone()));
            }
            (.., Some(images)) => images,
        };
        let seed = augment.filter(|_| self.takes != VisualKind::Boxed).map(|rng| rng.fork());
        let prepare = |picture: &ImageSource| match seed.clone() {
            Some(mut rng) => images.prepare_augmented(picture, &mut rng),
            None => images.prepare(picture),
        };
        let frames = if self.takes == VisualKind::Frames { self.frames } else { 1 };
        let (moments, mut pictures): (_, Vec<_>) = example.timed_pictures(frames, prepare)?.into_iter().unzip();
        match (self.takes, &example.seen) {
            (VisualKind::Frames, _) => {
                fields.insert(FrameMoments(moments));
                Ok(VisualSample::Frames(pictures))
            }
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
