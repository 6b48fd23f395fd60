use burn::tensor::Tensor;
use vlm_core::ops::unit_length;
use vlm_core::{Error, Result};

use super::Examples;
use super::clip_adapter::Bottleneck;
use super::tip::Cache;

/// A way to learn a classifier from a few examples. The same examples always give the same adapter.
pub trait Method: Sync {
    /// Learns from `examples` alone.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or does not suit the examples.
    fn fit(&self, examples: &Examples) -> Result<Adapter>;
}

/// A fitted classifier of picture vectors. Most methods leave only one vector for each class.
#[derive(Debug, Clone)]
pub struct Adapter {
    /// `[classes, width]`, for unit vectors.
    pub(crate) weights: Tensor<2>,
    pub(crate) bias: Option<Tensor<1>>,
    pub(crate) bottleneck: Option<Bottleneck>,
    pub(crate) cache: Option<Cache>,
}

impl Adapter {
    /// Scores a picture's unit vector by `weights` of shape `[classes, width]`, and a bias for each class.
    pub fn linear(weights: Tensor<2>, bias: Option<Tensor<1>>) -> Self {
        Self { weights, bias, bottleneck: None, cache: None }
    }

    /// Scores a picture by its cosine with each row of `classes`, times `scale`.
    pub fn cosine(classes: Tensor<2>, scale: f32) -> Self {
        Self::linear(unit_length(classes) * scale, None)
    }

    /// `[classes, width]`.
    pub fn dims(&self) -> [usize; 2] {
        self.weights.dims()
    }

    /// `[pictures, width]`, as the encoder gives them, to `[pictures, classes]`.
    ///
    /// # Errors
    ///
    /// If the vectors have another width than those that it learned from.
    pub fn logits(&self, pictures: Tensor<2>) -> Result<Tensor<2>> {
        match [pictures.dims()[1], self.weights.dims()[1]] {
            [given, width] if given == width => Ok(self.forward(pictures)),
            [given, width] => Err(Error::Shape(format!(
                "the adapter takes vectors of width {width}, not {given}; embed with the model that it was fitted for"
            ))),
        }
    }

    pub(crate) fn forward(&self, pictures: Tensor<2>) -> Tensor<2> {
        let pictures = unit_length(self.bottleneck.iter().fold(pictures, |x, bottleneck| bottleneck.forward(x)));
        let logits = pictures.clone().matmul(self.weights.clone().transpose());
        let logits = self.bias.iter().fold(logits, |logits, bias| logits + bias.clone().unsqueeze());
        self.cache.iter().fold(logits, |logits, cache| cache.add_votes(logits, pictures.clone()))
    }
}

/// The prompts alone, each class's as an ensemble.
#[derive(Debug, Clone, Copy, Default)]
pub struct ZeroShot;

impl Method for ZeroShot {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        Ok(Adapter::cosine(examples.ensembles(), examples.scale()))
    }
}
