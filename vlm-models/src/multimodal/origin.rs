use std::path::{Path, PathBuf};

use burn::module::{Module, ParamGroup};

use super::Multimodal;
use crate::weights::{self, Bindings, Checkpoint};
use crate::{ModelFiles, Result};

/// What transformers reads beside the weights, of which each checkpoint has some.
const COMPANIONS: [&str; 16] = [
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
    "processor_config.json",
    "chat_template.jinja",
    "chat_template.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "qformer_tokenizer/tokenizer.json",
    "qformer_tokenizer/tokenizer_config.json",
    "qformer_tokenizer/special_tokens_map.json",
    "qformer_tokenizer/added_tokens.json",
    "qformer_tokenizer/vocab.txt",
];

/// The checkpoint that a [`Multimodal`] was loaded from, in whose form it can be saved once it is trained.
#[derive(Debug)]
pub struct MultimodalOrigin {
    checkpoint: Checkpoint,
    bindings: Bindings,
    companions: Vec<(&'static str, PathBuf)>,
}

impl MultimodalOrigin {
    pub(super) fn new(files: &ModelFiles, checkpoint: Checkpoint, bindings: Bindings) -> Result<Self> {
        let companions =
            COMPANIONS.into_iter().filter_map(|name| files.find(name).transpose().map(|path| Ok((name, path?))));
        Ok(Self { checkpoint, bindings, companions: companions.collect::<Result<_>>()? })
    }

    /// Freezes a word table that is also the head. They are two parameters here, and would drift apart.
    pub(super) fn freeze_tied(&self, model: Multimodal) -> Multimodal {
        model.freeze_group(ParamGroup::from_ids(self.bindings.tied()))
    }

    /// Writes `model` in transformers' format, with any adapters merged, to a new or empty folder, which appears whole or not at all.
    ///
    /// # Errors
    ///
    /// If the model has other parts than it was loaded with, its weights were rounded, the folder holds something, or a write fails.
    pub fn save(&self, model: &Multimodal, folder: &Path) -> Result<()> {
        let companions = weights::read_companions(self.companions.iter().map(|(name, path)| (name.as_ref(), path)))?;
        weights::save(&model.valid().materialize(), Some((&self.bindings, &self.checkpoint)), &companions, folder)
    }
}
