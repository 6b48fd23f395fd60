use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::{Init, ops};

/// Layer normalisation.
#[derive(Module, Debug)]
pub struct Norm {
    weight: Param<Tensor<1>>,
    bias: Param<Tensor<1>>,
    epsilon: f64,
}

impl Norm {
    /// A norm over vectors of `width`, with `epsilon` added to their variance.
    pub fn new(width: usize, epsilon: f64, init: &Init) -> Self {
        Self { weight: init.constant([width], 1.0), bias: init.constant([width], 0.0), epsilon }
    }

    /// Normalises each vector of `[…, width]`.
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        ops::as_rows(x, |x| ops::layer_norm(x, self.weight.val(), self.bias.val(), self.epsilon))
    }
}
