use burn::tensor::Tensor;

use crate::{Erased, Error, Position, Result, Spec, TextEncoder, Tokens, VisionEncoder};

/// The widths of the two modalities' tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Widths {
    /// Of the visual tokens.
    pub vision: usize,
    /// Of the text's tokens, and the tags'.
    pub text: usize,
}

impl Widths {
    /// What two encoders give.
    pub fn of(vision: &impl VisionEncoder, text: &impl TextEncoder) -> Self {
        Self { vision: vision.profile().width, text: text.width() }
    }

    /// One width for both.
    pub fn equal(width: usize) -> Self {
        Self { vision: width, text: width }
    }
}

/// Each modality's tokens, before or after fusion.
#[derive(Debug, Clone)]
pub struct Streams {
    /// The pictures'.
    pub vision: Tokens,
    /// The texts'.
    pub text: Tokens,
    /// The pictures' tags, for a fusion that reads them.
    pub tags: Option<Tokens>,
}

/// What a [`Fusion`] gives.
#[derive(Debug, Clone)]
pub struct Fused {
    /// The tokens, at the positions where they came in.
    pub streams: Streams,
    /// One vector for each pair, `[batch, pooled_width]`.
    pub pooled: Tensor<2>,
}

impl From<Streams> for Fused {
    /// Pools the text's first token.
    fn from(streams: Streams) -> Self {
        Self { pooled: streams.text.select(Position::First).values().squeeze_dim(1), streams }
    }
}

/// What others must know about a [`Fusion`] before it runs. Objectives refuse one that lacks what they need.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct FusionProfile {
    /// The widths that it takes.
    pub inputs: Widths,
    /// The widths that it gives.
    pub outputs: Widths,
    /// The width of [`Fused::pooled`].
    pub pooled_width: usize,
    /// The width of its embeddings, if it has them.
    pub embedding_width: Option<usize>,
    /// Whether the text's outputs depend on the picture.
    pub text_reads_vision: bool,
    /// Whether the visual outputs depend on the text.
    pub vision_reads_text: bool,
    /// Whether it needs [`Streams::tags`].
    pub reads_tags: bool,
}

impl FusionProfile {
    /// For a fusion in which each modality reads the other, and which pools a token of the text.
    /// Set the fields in which yours differs.
    pub fn new(inputs: Widths, outputs: Widths) -> Self {
        Self {
            inputs,
            outputs,
            pooled_width: outputs.text,
            embedding_width: None,
            text_reads_vision: true,
            vision_reads_text: true,
            reads_tags: false,
        }
    }
}

/// Joins the two modalities.
pub trait Fusion: Send + Sync {
    /// Its widths, and which way it mixes.
    fn profile(&self) -> FusionProfile;

    /// Mixes the streams, obeying their padding. A text's token may see no more of the text than its
    /// visibility allows, and the picture only what is [`readable`](Tokens::readable).
    ///
    /// # Errors
    ///
    /// If the streams do not fit.
    fn fuse(&self, streams: Streams) -> Result<Fused>;

    /// One vector for each picture, `[batch, embedding_width]`, from before any mixing.
    ///
    /// # Errors
    ///
    /// If the fusion has no embeddings.
    fn embed_vision(&self, _vision: &Tokens) -> Result<Tensor<2>> {
        Err(no_embeddings())
    }

    /// As [`embed_vision`](Self::embed_vision), for each text.
    ///
    /// # Errors
    ///
    /// If the fusion has no embeddings.
    fn embed_text(&self, _text: &Tokens) -> Result<Tensor<2>> {
        Err(no_embeddings())
    }

    /// What its layers make of pictures that have no text.
    ///
    /// # Errors
    ///
    /// If they cannot take one modality alone.
    fn vision_alone(&self, _vision: &Tokens) -> Result<Tokens> {
        Err(needs_both())
    }

    /// What its layers make of texts that have no picture.
    ///
    /// # Errors
    ///
    /// If they cannot take one modality alone.
    fn text_alone(&self, _text: &Tokens) -> Result<Tokens> {
        Err(needs_both())
    }

    /// How to build it again. Without this, a model that holds it cannot be saved.
    fn spec(&self) -> Option<Spec> {
        None
    }
}

fn needs_both() -> Error {
    Error::Refused("it cannot take one modality alone; use `CrossAttention` or `Experts`".into())
}

pub(super) fn no_embeddings() -> Error {
    Error::Refused("the fusion gives no embeddings from before the modalities mix; put it in a `Hybrid`".into())
}

/// A fusion that is chosen at run time.
pub type AnyFusion = Erased<dyn Fusion>;

impl Fusion for AnyFusion {
    fn profile(&self) -> FusionProfile {
        self.part().profile()
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        self.part().fuse(streams)
    }

    fn embed_vision(&self, vision: &Tokens) -> Result<Tensor<2>> {
        self.part().embed_vision(vision)
    }

    fn embed_text(&self, text: &Tokens) -> Result<Tensor<2>> {
        self.part().embed_text(text)
    }

    fn vision_alone(&self, vision: &Tokens) -> Result<Tokens> {
        self.part().vision_alone(vision)
    }

    fn text_alone(&self, text: &Tokens) -> Result<Tokens> {
        self.part().text_alone(text)
    }

    fn spec(&self) -> Option<Spec> {
        self.part().spec()
    }
}
