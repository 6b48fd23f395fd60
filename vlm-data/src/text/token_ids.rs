use std::ops::Range;

use vlm_core::Text;

/// One prepared text, or a pair of them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenIds {
    /// The ids that the model reads.
    pub ids: Vec<u32>,
    /// Those of them that came from the text, and are not markers or padding.
    pub words: Range<usize>,
    /// The words of a second text, with which segment 1 begins.
    pub second: Option<Range<usize>>,
    /// Whether the text was too long, and lost its end. The end marker is kept.
    pub truncated: bool,
}

impl TokenIds {
    /// Ids from a vocabulary of your own, between a start marker and an end marker.
    pub fn between(start: u32, words: impl IntoIterator<Item = u32>, end: u32) -> Self {
        let ids: Vec<u32> = [start].into_iter().chain(words).chain([end]).collect();
        Self { words: 1..ids.len() - 1, ids, second: None, truncated: false }
    }

    /// The pair as BERT reads one: `[CLS] this [SEP] other [SEP]`, with `other` as segment 1.
    #[must_use]
    pub fn followed_by(mut self, other: &Self) -> Self {
        let start = self.second.map_or(self.ids.len(), |second| second.start);
        let end = self.ids.len() + other.words.len();
        self.ids.extend(other.ids.iter().skip(other.words.start));
        Self { second: Some(start..end), truncated: self.truncated || other.truncated, ..self }
    }

    /// Texts as one batch.
    ///
    /// # Errors
    ///
    /// If there is none, or one has no id.
    pub fn stack<'a>(texts: impl IntoIterator<Item = &'a Self>) -> vlm_core::Result<Text> {
        let texts: Vec<_> = texts.into_iter().collect();
        let text = Text::new(&texts.iter().map(|text| &text.ids).collect::<Vec<_>>())?
            .with_words(|row, at| texts[row].second.iter().chain([&texts[row].words]).any(|words| words.contains(&at)));
        let segment = |row: usize, at| usize::from(texts[row].second.as_ref().is_some_and(|second| at >= second.start));
        Ok(if texts.iter().any(|text| text.second.is_some()) { text.with_segments(segment) } else { text })
    }
}
