//! SentencePiece's normalisation.
//!
//! The `tokenizers` crate applies the same table one grapheme at a time, by shortest match. That
//! gives other ids for decomposed Korean, as macOS writes it, and for half-width kana.

use serde::{Deserialize, Serialize};

/// Replacements, of which the longest that matches is made at each place.
///
/// The table is the trie's size in bytes, a darts-clone double-array trie over UTF-8, and the
/// replacements that its leaves point to, each ended by NUL. An empty table replaces nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct CharacterMap {
    trie: Vec<u32>,
    replacements: String,
}

impl CharacterMap {
    pub fn parse(table: &[u8]) -> Option<Self> {
        if table.is_empty() {
            return Some(Self::default());
        }
        let (size, rest) = table.split_first_chunk()?;
        let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        let trie = trie.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        Some(Self { trie, replacements: str::from_utf8(replacements).ok()?.into() })
    }

    /// Makes the replacements, then leaves one space between words and none around them.
    pub fn apply(&self, mut text: &str) -> String {
        let mut mapped = String::with_capacity(text.len());
        while let Some(first) = text.chars().next() {
            let (replacement, rest) = self.longest_match(text).unwrap_or(text.split_at(first.len_utf8()));
            mapped.push_str(replacement);
            text = rest;
        }
        mapped.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// The replacement for the start of `text`, and the rest of `text`.
    fn longest_match<'t>(&self, text: &'t str) -> Option<(&str, &'t str)> {
        const HAS_LEAF: u32 = 1 << 8;
        const IS_LEAF: u32 = 1 << 31;
        let offset = |unit: u32| ((unit >> 10) << ((unit & 1 << 9) >> 6)) as usize;

        let (mut node, mut longest) = (offset(*self.trie.first()?), None);
        for (length, byte) in (1..).zip(text.bytes().take_while(|&byte| byte != 0)) {
            node ^= usize::from(byte);
            let Some(&unit) = self.trie.get(node).filter(|&unit| unit & (IS_LEAF | 0xFF) == u32::from(byte)) else {
                break;
            };
            node ^= offset(unit);
            if unit & HAS_LEAF != 0 {
                longest = Some((self.trie.get(node)? & !IS_LEAF, length));
            }
        }
        let (start, length) = longest?;
        Some((self.replacements.get(start as usize..)?.split('\0').next()?, text.get(length..)?))
    }
}
