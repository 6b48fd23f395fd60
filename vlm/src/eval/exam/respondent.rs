use std::path::Path;

use vlm_data::dataset::Example;
use vlm_models::ModelKind;

use super::assistant::Prompted;
use super::{Given, Subject};
use crate::{LoadOptions, Predictor, Result};

/// A model that replies to examples. Implement it to score one of your own.
pub trait Respondent {
    /// For each example, the reply to its question, or with no words, what is to be written for its picture.
    /// An example that cannot be read gets its own error, and is skipped.
    ///
    /// # Errors
    ///
    /// If the model fails.
    fn respond(&mut self, examples: &[Example]) -> Result<Vec<vlm_data::Result<Given>>>;
}

impl Respondent for (Predictor, Subject) {
    fn respond(&mut self, examples: &[Example]) -> Result<Vec<vlm_data::Result<Given>>> {
        self.0.predict(self.1, examples)
    }
}

/// How a model is asked.
#[derive(Debug, Clone, PartialEq)]
pub struct Manner {
    /// For a multimodal language model: what it is told, with `{}` for any question. Each [`Subject`] has a default.
    pub prompt: Option<String>,
    /// For the same: whether pictures are split into tiles, as they are by default.
    pub tiles: bool,
    /// For a composed model: the width of its beam search, 1 by default.
    pub beams: usize,
    /// The most tokens in a reply, 64 by default.
    pub max_tokens: usize,
    /// The frames that are sampled from a video. By default, they are as many as in training if that is known, and else 4.
    pub frames: Option<usize>,
}

impl Default for Manner {
    fn default() -> Self {
        Self { prompt: None, tiles: true, beams: 1, max_tokens: 64, frames: None }
    }
}

impl Manner {
    pub(crate) fn frames_after(&self, trained: Option<usize>) -> vlm_core::Result<usize> {
        let frames = self.frames.or(trained).unwrap_or(4);
        vlm_core::Error::check_range("frames", frames, 1..=vlm_data::video::MAX_FRAMES).map(|()| frames)
    }
}

impl LoadOptions {
    /// Loads a multimodal language model, or a composed one that has a head for the `subject`.
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`](crate::Embedder::load), and if the model has no such head, or `manner` does not suit it.
    pub fn load_respondent(
        &self,
        model: impl AsRef<Path>,
        subject: Subject,
        manner: &Manner,
    ) -> Result<Box<dyn Respondent>> {
        manner.frames_after(None)?;
        let files = self.files(model.as_ref())?;
        Ok(match files.kind()? {
            ModelKind::Composed => {
                let model = self.predictor_of(&files)?.with_manner(manner.clone())?;
                model.head(subject)?;
                Box::new((model, subject))
            }
            _ => Box::new(Prompted::load(self, model.as_ref(), subject, manner)?),
        })
    }
}
