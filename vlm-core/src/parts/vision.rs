use burn::tensor::{Int, Tensor};

use crate::{Erased, Error, Position, Result, Selection, Spec, Tokens, Visual, VisualKind};

/// What others must know about a [`VisionEncoder`] before it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct VisionProfile {
    /// The tokens' width.
    pub width: usize,
    /// The input that it takes.
    pub takes: VisualKind,
    /// The width of its [`features`](VisionEncoder::features), if it has them.
    pub feature_width: Option<usize>,
    /// The number of its [`codes`](VisionEncoder::codes), if it has them.
    pub codes: Option<usize>,
    /// A cell's side in pixels, if it gives a grid of square cells that starts at the top left.
    pub stride: Option<usize>,
    /// Whether it obeys `hide`. Masked objectives refuse one that does not.
    pub hides: bool,
}

impl VisionProfile {
    /// For an encoder that can hide its content, and has no features, codes or stride.
    pub fn new(width: usize, takes: VisualKind) -> Self {
        Self { width, takes, feature_width: None, codes: None, stride: None, hides: true }
    }

    /// Sets the width of its features.
    #[must_use]
    pub fn with_features(self, feature_width: Option<usize>) -> Self {
        Self { feature_width, ..self }
    }

    /// Sets its stride.
    #[must_use]
    pub fn with_stride(self, stride: Option<usize>) -> Self {
        Self { stride, ..self }
    }

    /// Sets whether it obeys `hide`.
    #[must_use]
    pub fn with_hiding(self, hides: bool) -> Self {
        Self { hides, ..self }
    }

    /// Sets the number of its codes.
    #[must_use]
    pub fn with_codes(self, codes: Option<usize>) -> Self {
        Self { codes, ..self }
    }
}

/// Turns visual input into tokens.
///
/// Its *content tokens* are those of [`Tokens::content`]: patches, cells, regions or frames, and no class token.
pub trait VisionEncoder: Send + Sync {
    /// Its width, and what it takes and offers.
    fn profile(&self) -> VisionProfile;

    /// Encodes a batch. `hide` chooses content tokens whose source no output may depend on.
    ///
    /// # Errors
    ///
    /// If the input is of a kind or size that this encoder does not take.
    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens>;

    /// One token of each row of [`encode`](Self::encode). Override it to skip work on the others.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode).
    fn encode_position(&self, input: &Visual, position: Position) -> Result<Tokens> {
        Ok(self.encode(input, None)?.select(position))
    }

    /// The tokens that enter its first block, and those that leave each block, with no last norm.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode), and if the encoder has no such states.
    fn encode_layers(&self, _input: &Visual) -> Result<Vec<Tokens>> {
        Err(Error::Refused("it does not give its layers' states; implement `encode_layers`".into()))
    }

    /// What hiding takes from each content token, `[batch, content, feature_width]`, as a target for regression.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode), and if the encoder has no features.
    fn features(&self, _input: &Visual) -> Result<Tensor<3>> {
        Err(Error::Refused("it has no features to regress; implement `features`".into()))
    }

    /// Each content token's entry in the encoder's dictionary, `[batch, content]`.
    ///
    /// # Errors
    ///
    /// As [`encode`](Self::encode), and if the encoder has no dictionary.
    fn codes(&self, _input: &Visual) -> Result<Tensor<2, Int>> {
        Err(Error::Refused("it has no visual dictionary".into()))
    }

    /// How to build it again. Without this, a model that holds it cannot be saved.
    fn spec(&self) -> Option<Spec> {
        None
    }
}

/// A vision encoder that is chosen at run time.
pub type AnyVision = Erased<dyn VisionEncoder>;

impl VisionEncoder for AnyVision {
    fn profile(&self) -> VisionProfile {
        self.part().profile()
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        self.part().encode(input, hide)
    }

    fn encode_position(&self, input: &Visual, position: Position) -> Result<Tokens> {
        self.part().encode_position(input, position)
    }

    fn encode_layers(&self, input: &Visual) -> Result<Vec<Tokens>> {
        self.part().encode_layers(input)
    }

    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        self.part().features(input)
    }

    fn codes(&self, input: &Visual) -> Result<Tensor<2, Int>> {
        self.part().codes(input)
    }

    fn spec(&self) -> Option<Spec> {
        self.part().spec()
    }
}
