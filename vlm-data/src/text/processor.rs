use serde::{Deserialize, Serialize};

use super::{Cleanup, TokenIds, Tokenizer};
use crate::{Error, Result};

/// The longest text that is accepted, in bytes. A model reads only its first tokens.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// How texts of different lengths share a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PadTo {
    /// The batch's longest text; the padding is masked.
    Longest,
    /// The full length, with this id and no mask, for models that learned to read their padding.
    MaxLength(u32),
}

/// Prepares texts for one model.
#[derive(Debug, Serialize, Deserialize)]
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
        let [before, after] = self.tokenizer.markers();
        let words = before..ids.len().saturating_sub(after);
        if let PadTo::MaxLength(pad) = self.pad_to {
            ids.resize(self.max_length, pad);
        }
        match ids.iter().max() {
            Some(&id) if (id as usize) < self.vocabulary => Ok(TokenIds { ids, words, second: None, truncated }),
            Some(id) => refuse(format!(
                "has token {id}, but the model has only {}; use the model's own tokenizer",
                self.vocabulary
            )),
            None => refuse("gives no token; write at least one word".into()),
        }
    }

    /// The end of `text` that leaves room for `reserved` more tokens. A long question's history comes first, and is what can be spared.
    ///
    /// # Errors
    ///
    /// As [`prepare`](Self::prepare).
    pub fn keep_end<'a>(&self, text: &'a str, reserved: usize) -> Result<&'a str> {
        let room = self.max_length.saturating_sub(self.tokenizer.markers().iter().sum::<usize>() + reserved);
        let fits = |ids: TokenIds| !ids.truncated && ids.words.len() <= room;
        if text.is_empty() || fits(self.prepare(text)?) {
            return Ok(text);
        }
        let starts: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
        let first = starts.partition_point(|&at| !self.prepare(&text[at..]).is_ok_and(fits));
        let kept = &text[starts.get(first).copied().unwrap_or(text.len())..];
        // From a whole word, in a language that has spaces.
        Ok(kept.split_once(' ').map_or(kept, |(_, rest)| rest))
    }

    /// Two texts as one input, the second as segment 1. If they are too long, the longer loses words first.
    ///
    /// # Errors
    ///
    /// As [`prepare`](Self::prepare).
    pub fn prepare_pair(&self, first: &str, second: &str) -> Result<TokenIds> {
        let [before, after] = self.tokenizer.markers();
        let room = self.max_length.saturating_sub(before + 2 * after);
        let cut = |mut text: TokenIds, most: usize| {
            let kept = text.words.start + text.words.len().min(most);
            text.ids.truncate(text.words.end + after);
            text.truncated |= text.ids.drain(kept..text.words.end).len() > 0;
            text.words.end = kept;
            text
        };
        let (first, second) = (self.prepare(first)?, self.prepare(second)?);
        let first = cut(first, room - second.words.len().min(room / 2));
        let second = cut(second, room - first.words.len());
        let mut pair = first.followed_by(&second);
        if let PadTo::MaxLength(pad) = self.pad_to {
            pair.ids.resize(self.max_length, pad);
        }
        Ok(pair)
    }
}
