use std::path::Path;

use serde::{Deserialize, Serialize};
use vlm_data::files::read_json;
use vlm_data::picture::ImageProcessor;
use vlm_data::text::TextProcessor;

use crate::{Error, Hub, ModelFiles, Result};

pub(super) const FILE: &str = "preprocessing.json";

/// What prepares a composed model's inputs. It is saved with the weights, since they are of no use without it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preprocessing {
    /// For pictures and frames; `None` if the caller's own code makes the pixels or regions.
    pub images: Option<ImageProcessor>,
    /// For texts and tags; `None` if the caller's own code makes the ids.
    pub texts: Option<TextProcessor>,
}

impl Preprocessing {
    /// Reads what [`Save`](super::Save) wrote, from a folder or the Hugging Face Hub.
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
        let path = files.get(FILE)?;
        let preprocessing: Self = read_json(&path)?;
        let lengths: Vec<_> = preprocessing.texts.iter().map(|texts| ("max_length", texts.max_length)).collect();
        vlm_core::Error::check_sizes(&lengths).map_err(Error::settings(&path))?;
        Ok(preprocessing)
    }
}
