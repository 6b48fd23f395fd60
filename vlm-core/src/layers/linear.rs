use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::ops::{self, Activation, Epilogue};
use crate::{Init, Precision, Weight};

/// The settings of a [`Linear`].
#[derive(Config, Debug)]
pub struct LinearConfig {
    /// The input's width.
    pub inputs: usize,
    /// The output's width.
    pub outputs: usize,
    /// Whether a bias is added.
    #[config(default = true)]
    pub bias: bool,
}

impl LinearConfig {
    /// Creates the layer with Xavier's weights and a zero bias.
    pub fn init(&self, init: &mut Init) -> Linear {
        let deviation = (2.0 / (self.inputs + self.outputs) as f32).sqrt();
        Linear {
            weight: init.random([self.outputs, self.inputs], deviation).into(),
            bias: self.bias.then(|| init.constant([self.outputs], 0.0)),
        }
    }
}

/// A linear map. Its weight is `[outputs, inputs]`, as in PyTorch.
#[derive(Module, Debug)]
pub struct Linear {
    weight: Weight,
    bias: Option<Param<Tensor<1>>>,
}

impl Linear {
    /// The precision that it was packed in; f32 if it was not.
    pub fn precision(&self) -> Precision {
        self.weight.precision()
    }

    /// `[batch, length, inputs]` to `[batch, length, outputs]`.
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        ops::linear(x, &[self.fused(None, None)])
    }

    /// This layer, then the activation, then the sum with `residual`, as [`ops::linear`] takes them.
    pub fn fused(&self, activation: Option<Activation>, residual: Option<Tensor<3>>) -> (&Weight, Epilogue) {
        (&self.weight, Epilogue { bias: self.bias.as_ref().map(Param::val), activation, residual })
    }
}
