//! The small networks between a fused token and a prediction.

use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig, Norm};
use vlm_core::ops::{self, Activation, Epilogue};
use vlm_core::{Error, Init, Profile, Result, Weight, pack};

/// What follows the linear map of a head's hidden layer.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum Hidden {
    /// There is no such layer.
    None,
    /// GELU and then a norm, as in BERT.
    GeluThenNorm,
    /// A norm and then GELU, as in ViLT.
    NormThenGelu,
}

#[derive(Module, Debug)]
struct Transform {
    linear: Linear,
    norm: Norm,
    norm_first: bool,
}

impl Transform {
    fn new(inputs: usize, outputs: usize, norm_first: bool, init: &mut Init) -> Self {
        let norm = Norm::new(outputs, if norm_first { 1e-5 } else { 1e-12 }, init);
        Self { linear: LinearConfig::new(inputs, outputs).init(init), norm, norm_first }
    }

    fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        let x = self.linear.forward(x);
        if self.norm_first {
            Activation::Gelu.apply(self.norm.forward(x))
        } else {
            self.norm.forward(Activation::Gelu.apply(x))
        }
    }
}

/// The layers of a [`Head`] on pooled vectors.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub struct HeadConfig {
    /// Whether BERT's pooler comes first: a linear map and tanh.
    #[config(default = false)]
    pub pooler: bool,
    /// The hidden layer, which is at least twice as wide as a vector.
    #[config(default = "Hidden::GeluThenNorm")]
    pub hidden: Hidden,
}

impl HeadConfig {
    /// From so many `vectors` of `width` to `outputs`.
    ///
    /// # Errors
    ///
    /// If the number of outputs is out of range.
    pub fn init(&self, vectors: usize, width: usize, outputs: usize, init: &mut Init) -> Result<Head> {
        let pooler = self.pooler.then(|| LinearConfig::new(width, width).init(init));
        Ok(Head { pooler, ..Head::with_layer(vectors * width, (self.hidden, vectors.max(2) * width), outputs, init)? })
    }
}

/// A hidden layer and a linear map.
#[derive(Module, Debug)]
pub struct Head {
    pooler: Option<Linear>,
    transform: Option<Transform>,
    output: Linear,
}

impl Head {
    /// From `inputs` to `outputs`, through a linear map to `hidden`, GELU and a norm.
    ///
    /// # Errors
    ///
    /// If the number of outputs is out of range.
    pub fn new(inputs: usize, hidden: usize, outputs: usize, init: &mut Init) -> Result<Self> {
        Self::with_layer(inputs, (Hidden::GeluThenNorm, hidden), outputs, init)
    }

    fn with_layer(inputs: usize, (kind, hidden): (Hidden, usize), outputs: usize, init: &mut Init) -> Result<Self> {
        Error::check_sizes(&[("outputs", outputs)])?;
        let transform =
            (kind != Hidden::None).then(|| Transform::new(inputs, hidden, kind == Hidden::NormThenGelu, init));
        let output = LinearConfig::new(if transform.is_some() { hidden } else { inputs }, outputs).init(init);
        Ok(Self { pooler: None, transform, output })
    }

    /// `[items, inputs]` to `[items, outputs]`.
    pub fn forward(&self, x: Tensor<2>) -> Tensor<2> {
        self.forward_joined(vec![x])
    }

    /// The same for several vectors of each item, side by side.
    pub fn forward_joined(&self, vectors: Vec<Tensor<2>>) -> Tensor<2> {
        let pooled = vectors.into_iter().map(|x| self.pooler.iter().fold(x, |x, pooler| pooler.forward(x).tanh()));
        self.output.forward(self.transform.iter().fold(Tensor::cat(pooled.collect(), 1), |x, layer| layer.forward(x)))
    }
}

/// Scores every word. Its last map is the table of word embeddings, unless it has its own.
#[derive(Module, Debug)]
pub struct WordHead {
    transform: Transform,
    bias: Param<Tensor<1>>,
    table: Option<Weight>,
}

impl WordHead {
    /// For the fused text tokens of `model`.
    pub fn new(model: &Profile, tied: bool, init: &mut Init) -> Self {
        Self::over(model.fusion.outputs.text, [model.vocabulary, model.word_width], tied, init)
    }

    pub(crate) fn over(inputs: usize, table @ [vocabulary, width]: [usize; 2], tied: bool, init: &mut Init) -> Self {
        Self {
            transform: Transform::new(inputs, width, false, init),
            bias: init.constant([vocabulary], 0.0),
            table: (!tied).then(|| init.random(table, 0.02).into()),
        }
    }

    /// For many calls in a row: with the tied table laid out once for the products, and not in each.
    pub(crate) fn for_writing(&self, token_embeddings: Tensor<2>) -> Self {
        let precision = self.transform.linear.precision();
        let packed = || (!token_embeddings.is_autodiff()).then(|| pack(Weight::from(token_embeddings), precision));
        Self { table: self.table.clone().or_else(packed), ..self.clone() }
    }

    /// `[items, width]` to `[items, vocabulary]`, given the model's `token_embeddings`.
    pub fn forward(&self, x: Tensor<2>, token_embeddings: Tensor<2>) -> Tensor<2> {
        let (epilogue, tied) =
            (Epilogue { bias: Some(self.bias.val()), ..Epilogue::default() }, token_embeddings.into());
        ops::linear(self.transform.forward(x).unsqueeze(), &[(self.table.as_ref().unwrap_or(&tied), epilogue)])
            .squeeze_dim(0)
    }
}
