use burn::module::Module;
use burn::tensor::Tensor;

use super::{Linear, LinearConfig};
use crate::ops::{self, Activation};
use crate::{Error, Init, Result};

/// Two linear maps around an activation, applied to each position.
#[derive(Module, Debug)]
pub struct FeedForward {
    up: Linear,
    down: Linear,
    #[module(skip)]
    activation: Activation,
}

impl FeedForward {
    /// A network from `width` through `hidden_width` and back.
    ///
    /// # Errors
    ///
    /// If a size is zero.
    pub fn new(width: usize, hidden_width: usize, activation: Activation, init: &mut Init) -> Result<Self> {
        Error::unless_positive(&[("width", width), ("hidden_width", hidden_width)])?;
        Ok(Self {
            up: LinearConfig::new(width, hidden_width).init(init),
            down: LinearConfig::new(hidden_width, width).init(init),
            activation,
        })
    }

    /// Transforms `x` and adds `residual`; all are `[batch, length, width]`.
    pub fn forward(&self, x: Tensor<3>, residual: Option<Tensor<3>>) -> Tensor<3> {
        ops::linear(x, &[self.up.fused(Some(self.activation), None), self.down.fused(None, residual)])
    }
}
