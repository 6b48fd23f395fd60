//! From each kind of head to what it predicts.

use burn::tensor::activation::log_softmax;
use vlm_core::Pass;
use vlm_data::dataset::FrameMoments;
use vlm_objectives::{
    AnswerClassification, AnswerClassificationConfig, BeamSearch, CaptioningConfig, FrameClassification,
    FrameClassificationConfig, MultipleChoice, MultipleChoiceConfig, PrefixLanguage, PrefixLanguageConfig,
    RegionChoice, RegionChoiceConfig, Regression, RegressionConfig, ReplyDecoder, ReplyDecoderConfig,
};

use super::Predictor;
use crate::engine::read_finite;
use crate::eval::exam::{Given, Subject, Timeline};
use crate::{Error, Result};

pub(crate) enum Head<'a> {
    Classifier(&'a AnswerClassification),
    Decoder(&'a ReplyDecoder),
    Writer(&'a PrefixLanguage),
    Chooser(&'a MultipleChoice),
    Pointer(&'a RegionChoice),
    Rater(&'a Regression),
    Segmenter(&'a FrameClassification),
}

impl Predictor {
    pub(crate) fn head(&self, subject: Subject) -> Result<Head<'_>> {
        let task = &self.task;
        let classifier = task.objective::<AnswerClassificationConfig>().map(Head::Classifier);
        let decoder = task.objective::<ReplyDecoderConfig>().map(Head::Decoder);
        let writer =
            task.objective::<CaptioningConfig>().or(task.objective::<PrefixLanguageConfig>()).map(Head::Writer);
        let (head, kinds) = match subject {
            Subject::Answers | Subject::Classes => {
                (classifier.or(decoder).or(writer), "`answer-classification`, `reply-decoder` or `captioning`")
            }
            Subject::Translation | Subject::Dialogue => (decoder.or(writer), "`reply-decoder` or `captioning`"),
            Subject::Captions | Subject::TextRecognition => (writer, "`captioning`"),
            Subject::Choices => (task.objective::<MultipleChoiceConfig>().map(Head::Chooser), "`multiple-choice`"),
            Subject::Regions => (task.objective::<RegionChoiceConfig>().map(Head::Pointer), "`region-choice`"),
            Subject::Ratings => (task.objective::<RegressionConfig>().map(Head::Rater), "`regression`"),
            Subject::Frames => {
                (task.objective::<FrameClassificationConfig>().map(Head::Segmenter), "`frame-classification`")
            }
        };
        head.ok_or_else(|| Error::Argument(format!("the model has no head for this; train it with {kinds}")))
    }

    fn classes(&self, count: usize) -> Result<&[String]> {
        let names = self.preprocessing.answers.as_ref().map(|list| list.names()).filter(|names| names.len() == count);
        names.ok_or_else(|| {
            Error::Run(format!("its head has {count} outputs; put their names in its answers.json, as one list"))
        })
    }

    fn write(&self, search: impl FnOnce(BeamSearch) -> vlm_core::Result<Vec<Vec<u32>>>) -> Result<Vec<Given>> {
        let texts = self.texts();
        let blank = texts.prepare("")?;
        let &end_id = blank.ids.get(blank.words.end).filter(|_| blank.words.start > 0).ok_or_else(|| {
            Error::Argument(
                "the model's tokenizer lacks a start or an end marker; train it with one that has both".into(),
            )
        })?;
        let replies = search(
            BeamSearch::new(end_id, texts.max_length)
                .with_beams(self.manner.beams)
                .with_max_tokens(self.manner.max_tokens),
        )?;
        replies
            .iter()
            .map(|ids| Ok(texts.tokenizer.decode(ids.strip_suffix(&[end_id]).unwrap_or(ids))?.trim().into()))
            .collect()
    }
}

impl Head<'_> {
    pub fn predict(&self, model: &Predictor, pass: &Pass) -> Result<Vec<Given>> {
        Ok(match self {
            Self::Classifier(head) => {
                let logits = head.logits(pass)?;
                let names = model.classes(logits.dims()[1])?;
                read_finite(logits)?.chunks(names.len()).map(|row| names[best(row.iter())].as_str().into()).collect()
            }
            Self::Decoder(head) => model.write(|search| head.write(pass, search))?,
            Self::Writer(head) => model.write(|search| {
                let texts = head.complete(pass, search)?.into_iter().enumerate();
                Ok(texts.map(|(row, mut ids)| ids.split_off(pass.batch().text().words_end(row))).collect())
            })?,
            Self::Chooser(head) => {
                let (logits, counts) = head.logits(pass)?;
                let [_, most] = logits.dims();
                read_finite(log_softmax(logits, 1))?
                    .chunks(most)
                    .zip(counts)
                    .map(|(row, count)| Given::Scores(row[..count].into()))
                    .collect()
            }
            Self::Pointer(head) => {
                let (logits, boxes) = head.logits(pass)?;
                let [_, most] = logits.dims();
                read_finite(logits)?
                    .chunks(most)
                    .enumerate()
                    .map(|(row, it)| Given::Region(boxes.row(row)[best(it.iter())]))
                    .collect()
            }
            Self::Rater(head) => read_finite(head.predict(pass)?)?.into_iter().map(Given::Number).collect(),
            Self::Segmenter(head) => {
                let logits = head.logits(pass)?;
                let [_, frames, classes] = logits.dims();
                let (names, scores) = (model.classes(classes)?, read_finite(log_softmax(logits, 2))?);
                let clips = scores.chunks(frames * classes).zip(pass.batch().field::<FrameMoments>()?);
                clips
                    .map(|(scores, FrameMoments(moments))| timeline(&scores[..moments.len() * classes], moments, names))
                    .collect()
            }
        })
    }
}

fn timeline(scores: &[f32], moments: &[f64], names: &[String]) -> Given {
    let peak = |class: usize| moments[best(scores[class..].iter().step_by(names.len()))];
    Given::Frames(Timeline {
        frames: moments
            .iter()
            .zip(scores.chunks(names.len()))
            .map(|(&at, row)| (at, names[best(row.iter())].clone()))
            .collect(),
        peaks: names.iter().enumerate().map(|(class, name)| (name.clone(), peak(class))).collect(),
    })
}

/// The place of the first of the largest.
fn best<'a>(scores: impl Iterator<Item = &'a f32>) -> usize {
    scores.enumerate().min_by(|a, b| b.1.total_cmp(a.1)).map_or(0, |(place, _)| place)
}
