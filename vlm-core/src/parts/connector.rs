use burn::tensor::Tensor;

use crate::{Erased, Result, Text, VisionEncoder, Visual};

/// Turns pictures into tokens that a language model reads among its words.
///
/// The work has two halves. What [`look`](Self::look) gives is kept for each picture or frame, so that another
/// question, or another aggregation of frames, costs only [`connect`](Self::connect).
pub trait Connector: Send + Sync {
    /// Runs `encoder`, and arranges what this connector reads of it as `[pictures, tokens, width]`.
    ///
    /// # Errors
    ///
    /// If the encoder fails, or its tokens are of a width or a layout that this connector does not take.
    fn look(&self, encoder: &dyn VisionEncoder, pictures: &Visual) -> Result<Tensor<3>>;

    /// Any number of such tokens to the language model's. A `question` has one row, or one for each picture.
    ///
    /// # Errors
    ///
    /// If the question does not fit the pictures, or this connector's vocabulary.
    fn connect(&self, seen: Tensor<3>, question: Option<&Text>) -> Result<Tensor<3>>;

    /// How many tokens [`look`](Self::look) makes of an encoder's `leading` tokens and `patches`.
    fn seen_length(&self, leading: usize, patches: usize) -> usize;

    /// How many tokens [`connect`](Self::connect) makes of `seen` ones.
    fn connected_length(&self, seen: usize) -> usize {
        seen
    }
}

/// A connector that is chosen at run time.
pub type AnyConnector = Erased<dyn Connector>;
