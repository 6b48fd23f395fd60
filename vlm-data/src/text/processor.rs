use burn::tensor::{Device, Tensor, TensorData};
use vlm_core::{Padding, Text};

use super::{Cleanup, Tokenizer};
use crate::{Error, Result};

/// The longest text that is accepted, in bytes. A model reads only its first tokens.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// How texts of different lengths share a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PadTo {
    /// The batch's longest text; the padding is masked.
    Longest,
    /// The full length, with this id and no mask, for models that learned to read their padding.
    MaxLength(u32),
}

/// Prepares texts for one model.
#[derive(Debug)]
pub struct TextProcessor {
    /// Applied first.
    pub cleanup: Cleanup,
    /// Gives the ids, with the start and end markers.
    pub tokenizer: Tokenizer,
    /// The most ids for a text, markers included.
    pub max_length: usize,
    /// The number of ids that the model has embeddings for.
    pub vocabulary: usize,
    /// How a batch is padded.
    pub pad_to: PadTo,
}

/// One prepared text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenIds {
    /// The ids that the model reads.
    pub ids: Vec<u32>,
    /// Whether the text was too long, and lost its end. The end marker is kept.
    pub truncated: bool,
}

impl TextProcessor {
    /// Cleans and tokenizes a text, and cuts it to the model's length.
    ///
    /// # Errors
    ///
    /// If the text is over [`MAX_TEXT_BYTES`], or gives no id or one that the model lacks.
    pub fn prepare(&self, text: &str) -> Result<TokenIds> {
        let refuse = |problem: String| {
            let start: String = text.chars().take(40).collect();
            Err(Error::Input(format!("the text that begins {start:?} {problem}")))
        };
        if text.len() > MAX_TEXT_BYTES {
            return refuse(format!("is over the limit of {} MiB; split it", MAX_TEXT_BYTES >> 20));
        }
        let text = self.cleanup.apply(text);
        let mut ids = self.tokenizer.encode(&text, self.max_length + 1)?;
        let truncated = ids.len() > self.max_length;
        if truncated {
            ids = self.tokenizer.encode(&text, self.max_length)?;
        }
        if let PadTo::MaxLength(pad) = self.pad_to {
            ids.resize(self.max_length, pad);
        }
        match ids.iter().max() {
            Some(&id) if (id as usize) < self.vocabulary => Ok(TokenIds { ids, truncated }),
            Some(id) => refuse(format!(
                "has token {id}, but the model has only {}; use the model's own tokenizer",
                self.vocabulary
            )),
            None => refuse("gives no token; write at least one word".into()),
        }
    }

    /// Stacks texts that this processor prepared.
    ///
    /// # Errors
    ///
    /// If there is no text.
    pub fn batch(&self, texts: &[TokenIds], device: &Device) -> vlm_core::Result<Text> {
        let lengths: Vec<usize> = texts.iter().map(|text| text.ids.len()).collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let padding = Padding::from_lengths(&lengths, longest)?;
        let ids = texts
            .iter()
            .flat_map(|text| text.ids.iter().map(|&id| i64::from(id)).chain(std::iter::repeat(0)).take(longest));
        let ids = Tensor::from_data(TensorData::new(ids.collect(), [texts.len(), longest]), device);
        Text::new(ids, padding.keep().contains(&false).then_some(padding))
    }
}
