use burn::tensor::{Int, Tensor};

use super::fusion::no_embeddings;
use crate::{Fused, FusionProfile, Result, Selection, Streams, Text, Tokens, VisionProfile, Visual};

/// What an objective must know about a [`Model`] to build its head, or to refuse it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Profile {
    /// The vision encoder's.
    pub vision: VisionProfile,
    /// The number of token ids.
    pub vocabulary: usize,
    /// The width of the word embeddings.
    pub word_width: usize,
    /// The fusion's.
    pub fusion: FusionProfile,
}

impl Profile {
    /// The width of the embeddings from before the modalities mix.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`](crate::Error::Refused), if the fusion has none.
    pub fn embedding_width(&self) -> Result<usize> {
        self.fusion.embedding_width.ok_or_else(no_embeddings)
    }
}

/// A composed model, as objectives see it. Each method is that of one of its parts, and its error names the part.
pub trait Model {
    /// Its sizes and abilities.
    fn profile(&self) -> Profile;

    /// See [`VisionEncoder::encode`](crate::VisionEncoder::encode).
    fn encode_vision(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens>;

    /// See [`VisionEncoder::features`](crate::VisionEncoder::features).
    fn visual_features(&self, input: &Visual) -> Result<Tensor<3>>;

    /// See [`VisionEncoder::codes`](crate::VisionEncoder::codes).
    fn visual_codes(&self, input: &Visual) -> Result<Tensor<2, Int>>;

    /// See [`TextEncoder::encode`](crate::TextEncoder::encode).
    fn encode_text(&self, text: &Text) -> Result<Tokens>;

    /// See [`TextEncoder::token_embeddings`](crate::TextEncoder::token_embeddings).
    fn token_embeddings(&self) -> Tensor<2>;

    /// See [`Fusion::embed_vision`](crate::Fusion::embed_vision).
    fn embed_vision(&self, vision: &Tokens) -> Result<Tensor<2>>;

    /// See [`Fusion::embed_text`](crate::Fusion::embed_text).
    fn embed_text(&self, text: &Tokens) -> Result<Tensor<2>>;

    /// See [`Fusion::fuse`](crate::Fusion::fuse).
    fn fuse(&self, streams: Streams) -> Result<Fused>;
}
