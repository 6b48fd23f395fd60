use burn::module::Module;
use burn::tensor::Tensor;

use super::{BlockConfig, Linear, Residual};
use crate::ops::{self, Activation, Epilogue};
use crate::{Error, Init, Result};

/// Two linear maps around an activation, applied to each position. With a gate, the activation
/// is the gate's, and multiplies the first map's output.
#[derive(Module, Debug)]
pub struct FeedForward {
    gate: Option<Linear>,
    up: Linear,
    down: Linear,
    #[module(skip)]
    activation: Activation,
}

impl FeedForward {
    /// The network of a block with these settings.
    ///
    /// # Errors
    ///
    /// If a size is out of range.
    pub fn new(config: &BlockConfig, init: &mut Init) -> Result<Self> {
        let &BlockConfig { width, hidden_width, activation, .. } = config;
        Error::check_sizes(&[("width", width), ("hidden_width", hidden_width)])?;
        let up = config.linear(width, hidden_width);
        Ok(Self {
            gate: config.gated.then(|| up.init(init)),
            up: up.init(init),
            down: config.linear(hidden_width, width).with_gain(config.layer_scale).init(init),
            activation,
        })
    }

    /// Transforms `x` and adds `residual`; all are `[batch, length, width]`.
    pub fn forward(&self, x: Tensor<3>, residual: Option<Tensor<3>>) -> Tensor<3> {
        let activation = Some(self.activation);
        let factor = self.gate.as_ref().map(|gate| ops::linear(x.clone(), &[gate.fused(activation, None)]));
        let (up, epilogue) = self.up.fused(activation.filter(|_| factor.is_none()), None);
        ops::linear(x, &[(up, Epilogue { factor, ..epilogue }), self.down.fused(None, residual)])
    }
}

impl Residual<FeedForward> {
    /// The whole sublayer, on `[batch, length, width]`.
    pub fn transform(&self, x: Tensor<3>) -> Tensor<3> {
        self.forward(x, |feed_forward, x, skip| feed_forward.forward(x, Some(skip)))
    }
}
