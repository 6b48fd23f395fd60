use serde::{Deserialize, Serialize};

/// What a model's training did to its texts before tokenizing them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleanup {
    /// Lowercases the text.
    pub lowercase: bool,
    /// Deletes ASCII punctuation, and leaves one space between words and none around them.
    pub words_only: bool,
}

impl Cleanup {
    pub(super) fn apply(self, text: &str) -> String {
        let mut text = if self.lowercase { text.to_lowercase() } else { text.to_owned() };
        if self.words_only {
            text.retain(|c| !c.is_ascii_punctuation());
            text = text.split(is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        }
        text
    }
}

/// Python's white space, which adds four separators to Unicode's, and SentencePiece's own mark for a space.
fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\x1c'..='\x1f' | '▁')
}
