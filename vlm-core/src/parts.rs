use burn::module::{Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::{Position, Result, Text, Tokens, Visual};

/// A burn module that can stand in a composed model and be shared between threads.
pub trait Part: Module + ModuleDisplay + Sync + 'static {}

impl<M: Module + ModuleDisplay + Sync + 'static> Part for M {}

/// Turns visual input into tokens.
pub trait VisionEncoder: Part {
    /// The width of the tokens.
    fn width(&self) -> usize;

    /// Encodes a batch.
    ///
    /// # Errors
    ///
    /// If the input is of a kind or size that this encoder does not take.
    fn encode(&self, input: &Visual) -> Result<Tokens>;

    /// One token of each row of [`encode`](Self::encode). Override it to skip work on the others.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode).
    fn encode_position(&self, input: &Visual, position: Position) -> Result<Tokens> {
        Ok(self.encode(input)?.select(position))
    }
}

/// Turns token ids into tokens.
pub trait TextEncoder: Part {
    /// The width of the tokens.
    fn width(&self) -> usize;

    /// The `[vocabulary, width]` table. Heads that tie to it ask for it on each pass, because a
    /// cloned parameter would drift from the original in training.
    fn token_embeddings(&self) -> Tensor<2>;

    /// Encodes a batch.
    ///
    /// # Errors
    ///
    /// If the texts are longer than this encoder takes.
    fn encode(&self, text: &Text) -> Result<Tokens>;

    /// One token of each row of [`encode`](Self::encode). Override it to skip work on the others.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode).
    fn encode_position(&self, text: &Text, position: Position) -> Result<Tokens> {
        Ok(self.encode(text)?.select(position))
    }
}
