use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::{Init, ops};

/// What a [`Norm`] does to a vector before it scales it.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum NormKind {
    /// Subtracts its mean and divides by its deviation. A bias follows.
    Layer,
    /// Divides by its root mean square.
    RootMeanSquare,
}

/// Layer or RMS normalisation.
#[derive(Module, Debug)]
pub struct Norm {
    weight: Param<Tensor<1>>,
    /// Only a layer norm has one.
    bias: Option<Param<Tensor<1>>>,
    epsilon: f64,
}

impl Norm {
    /// A layer norm over vectors of `width`, with `epsilon` added to their variance.
    pub fn new(width: usize, epsilon: f64, init: &Init) -> Self {
        Self::of_kind(NormKind::Layer, width, epsilon, init)
    }

    /// As [`new`](Self::new), of either kind.
    pub fn of_kind(kind: NormKind, width: usize, epsilon: f64, init: &Init) -> Self {
        let bias = (kind == NormKind::Layer).then(|| init.constant([width], 0.0));
        Self { weight: init.constant([width], 1.0), bias, epsilon }
    }

    /// Normalises each vector of `[…, width]`.
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        ops::as_rows(x, |x| match &self.bias {
            Some(bias) => ops::layer_norm(x, self.weight.val(), bias.val(), self.epsilon),
            None => ops::rms_norm(x, self.weight.val(), self.epsilon),
        })
    }

    /// Normalises each run of its own width within longer vectors.
    pub(super) fn forward_in_parts(&self, x: Tensor<3>) -> Tensor<3> {
        let dims = x.dims();
        self.forward(x.reshape([-1, self.weight.lazy_shape()[0] as i64])).reshape(dims)
    }
}
