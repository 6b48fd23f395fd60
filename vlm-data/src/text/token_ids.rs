use std::ops::Range;

use vlm_core::Text;

/// One prepared text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenIds {
    /// The ids that the model reads.
    pub ids: Vec<u32>,
    /// Those of them that came from the text, and are not markers or padding.
    pub words: Range<usize>,
    /// Whether the text was too long, and lost its end. The end marker is kept.
    pub truncated: bool,
}

impl TokenIds {
    /// Ids from a vocabulary of your own, between a start marker and an end marker.
    pub fn between(start: u32, words: impl IntoIterator<Item = u32>, end: u32) -> Self {
        let ids: Vec<u32> = [start].into_iter().chain(words).chain([end]).collect();
        Self { words: 1..ids.len() - 1, ids, truncated: false }
    }

    /// Texts as one batch.
    ///
    /// # Errors
    ///
    /// If there is none, or one has no id.
    pub fn stack<'a>(texts: impl IntoIterator<Item = &'a Self>) -> vlm_core::Result<Text> {
        let (ids, words): (Vec<_>, Vec<_>) = texts.into_iter().map(|text| (&text.ids, &text.words)).unzip();
        Ok(Text::new(&ids)?.with_words(|row, at| words[row].contains(&at)))
    }
}
