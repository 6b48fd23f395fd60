use burn::tensor::Tensor;

use crate::{Erased, Position, Result, Spec, Text, Tokens};

/// Turns token ids into tokens.
pub trait TextEncoder: Send + Sync {
    /// The tokens' width.
    fn width(&self) -> usize;

    /// `[vocabulary, width]`: the sizes of [`token_embeddings`](Self::token_embeddings).
    /// Override it so that building a model does not fill the table.
    fn table_dims(&self) -> [usize; 2] {
        self.token_embeddings().dims()
    }

    /// The table of word embeddings. Heads that tie to it ask for it on each pass, because a
    /// cloned parameter would drift from the original in training.
    fn token_embeddings(&self) -> Tensor<2>;

    /// Encodes a batch, obeying its padding and visibility; see [`Text::tokens`].
    ///
    /// # Errors
    ///
    /// If the texts are longer than this encoder takes, or have an id that it lacks.
    fn encode(&self, text: &Text) -> Result<Tokens>;

    /// One token of each row of [`encode`](Self::encode). Override it to skip work on the others.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode).
    fn encode_position(&self, text: &Text, position: Position) -> Result<Tokens> {
        Ok(self.encode(text)?.select(position))
    }

    /// How to build it again. Without this, a model that holds it cannot be saved.
    fn spec(&self) -> Option<Spec> {
        None
    }
}

/// A text encoder that is chosen at run time.
pub type AnyText = Erased<dyn TextEncoder>;

impl TextEncoder for AnyText {
    fn width(&self) -> usize {
        self.part().width()
    }

    fn table_dims(&self) -> [usize; 2] {
        self.part().table_dims()
    }

    fn token_embeddings(&self) -> Tensor<2> {
        self.part().token_embeddings()
    }

    fn encode(&self, text: &Text) -> Result<Tokens> {
        self.part().encode(text)
    }

    fn encode_position(&self, text: &Text, position: Position) -> Result<Tokens> {
        self.part().encode_position(text, position)
    }

    fn spec(&self) -> Option<Spec> {
        self.part().spec()
    }
}
