use std::path::Path;

use serde::{Deserialize, Serialize};
use vlm_data::dataset::{AnswerList, Example};
use vlm_data::files::read_json;
use vlm_data::picture::ImageProcessor;
use vlm_data::text::TextProcessor;

use crate::source::Source;
use crate::{Error, Hub, ModelFiles, Result, fused};

pub(super) const FILE: &str = "preprocessing.json";
pub(super) const ANSWERS: &str = "answers.json";

/// What prepares a composed model's inputs. It is saved with the weights, since they are of no use without it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preprocessing {
    /// For pictures and frames; `None` if the caller's own code makes the pixels or regions.
    pub images: Option<ImageProcessor>,
    /// For texts and tags; `None` if the caller's own code makes the ids.
    pub texts: Option<TextProcessor>,
    /// What made the region features that it was trained on, if that is known. It then takes no others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extractor: Option<String>,
    /// The frames of each clip that it was trained on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frames: Option<usize>,
    /// The names of a classifying head's outputs.
    #[serde(skip)]
    pub answers: Option<AnswerList>,
}

impl Preprocessing {
    /// With nothing else set.
    pub fn new(images: Option<ImageProcessor>, texts: Option<TextProcessor>) -> Self {
        Self { images, texts, ..Self::default() }
    }

    /// Checks that any region features of `example` are those that the model was trained on.
    ///
    /// # Errors
    ///
    /// If another extractor made them.
    pub fn check_extractor(&self, example: &Example) -> Result<()> {
        match (self.extractor.as_deref(), example.extractor.as_deref()) {
            (Some(needed), Some(given)) if needed != given => Err(example
                .fault(format!(
                    "has features of {given}, and the model needs those of {needed}; extract them with that"
                ))
                .into()),
            _ => Ok(()),
        }
    }

    /// Reads what [`Save`](super::Save) wrote, or a fused family's own files, from a folder or the Hugging Face Hub.
    ///
    /// # Errors
    ///
    /// If the file cannot be had, or is damaged.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::from_files(&ModelFiles::open(model, &Hub::default())?)
    }

    /// As [`load`](Self::load), from files that are open already.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load).
    pub fn from_files(files: &ModelFiles) -> Result<Self> {
        let (source, answers) = (Source::open(files)?, files.find(ANSWERS)?.as_deref().map(read_json).transpose()?);
        if let Some(family) = fused::find(&source.model_type) {
            let own = family.preprocessing(&source, files)?;
            return Ok(Self { answers: answers.or(own.answers), ..own });
        }
        let path = files.get(FILE)?;
        let preprocessing = Self { answers, ..read_json(&path)? };
        let lengths: Vec<_> = preprocessing.texts.iter().map(|texts| ("max_length", texts.max_length)).collect();
        vlm_core::Error::check_sizes(&lengths).map_err(Error::settings(&path))?;
        Ok(preprocessing)
    }
}
