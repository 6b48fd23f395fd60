//! The small networks between a fused token and a prediction.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig, Norm};
use vlm_core::ops::{self, Activation, Epilogue};
use vlm_core::{Error, Init, Profile, Result};

/// A linear map, GELU and a norm, as in BERT's heads.
#[derive(Module, Debug)]
struct Transform {
    linear: Linear,
    norm: Norm,
}

impl Transform {
    fn new(inputs: usize, outputs: usize, init: &mut Init) -> Self {
        Self { linear: LinearConfig::new(inputs, outputs).init(init), norm: Norm::new(outputs, 1e-12, init) }
    }

    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.norm.forward(Activation::Gelu.apply(self.linear.forward(x)))
    }
}

/// A linear map, GELU, a norm, and a second linear map.
#[derive(Module, Debug)]
pub struct Head {
    transform: Transform,
    output: Linear,
}

impl Head {
    /// From `inputs` through `hidden` to `outputs`.
    ///
    /// # Errors
    ///
    /// If the number of outputs is out of range.
    pub fn new(inputs: usize, hidden: usize, outputs: usize, init: &mut Init) -> Result<Self> {
        Error::check_sizes(&[("outputs", outputs)])?;
        Ok(Self {
            transform: Transform::new(inputs, hidden, init),
            output: LinearConfig::new(hidden, outputs).init(init),
        })
    }

    /// `[items, inputs]` to `[items, outputs]`.
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.output.forward(self.transform.forward(x))
    }
}

/// Scores every word. Its last map is the text encoder's own table.
#[derive(Module, Debug)]
pub struct WordHead {
    transform: Transform,
    bias: Param<Tensor<1>>,
}

impl WordHead {
    /// For the fused text tokens of `model`.
    pub fn new(model: &Profile, init: &mut Init) -> Self {
        let transform = Transform::new(model.fusion.outputs.text, model.word_width, init);
        Self { transform, bias: init.constant([model.vocabulary], 0.0) }
    }

    /// `[items, width]` to `[items, vocabulary]`, given the model's `token_embeddings`.
    pub fn forward(&self, x: Tensor<2>, token_embeddings: Tensor<2>) -> Tensor<2> {
        let epilogue = Epilogue { bias: Some(self.bias.val()), ..Epilogue::default() };
        ops::linear(self.transform.forward(x).unsqueeze(), &[(&token_embeddings.into(), epilogue)]).squeeze_dim(0)
    }
}
