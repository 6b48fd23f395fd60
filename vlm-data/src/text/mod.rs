//! From texts to the ids that a model takes.

mod character_map;
mod cleanup;
mod processor;
mod sentencepiece;
mod tokenizer;

pub use cleanup::Cleanup;
pub use processor::{MAX_TEXT_BYTES, PadTo, TextProcessor, TokenIds};
pub use tokenizer::Tokenizer;
