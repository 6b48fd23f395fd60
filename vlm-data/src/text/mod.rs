//! From texts to the ids that a model takes.

mod character_map;
mod chat;
mod cleanup;
mod processor;
mod sentencepiece;
mod token_ids;
mod tokenizer;

pub use chat::{ChatTemplate, Message, Piece};
pub use cleanup::Cleanup;
pub use processor::{MAX_TEXT_BYTES, PadTo, TextProcessor};
pub use token_ids::TokenIds;
pub use tokenizer::Tokenizer;
