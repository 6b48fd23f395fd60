//! Encoders that turn pictures and texts into [`Tokens`](vlm_core::Tokens). Each is an embedding
//! in front of [`vlm_core`]'s transformer.

mod patch;
mod text;

pub use patch::{PatchEncoder, PatchEncoderConfig};
pub use text::{TextTransformer, TextTransformerConfig};
