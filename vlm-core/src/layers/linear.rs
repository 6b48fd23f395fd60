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
    /// The start of a learned factor on each output, if there is one.
    pub gain: Option<f32>,
}

impl LinearConfig {
    /// Creates the layer with Xavier's weights and a zero bias.
    pub fn init(&self, init: &mut Init) -> Linear {
        let deviation = (2.0 / (self.inputs + self.outputs) as f32).sqrt();
        Linear {
            weight: init.random([self.outputs, self.inputs], deviation).into(),
            bias: self.bias.then(|| init.constant([self.outputs], 0.0)),
            gain: self.gain.map(|gain| init.constant([self.outputs], gain)),
        }
    }

    /// Creates the layer, unless the inputs have the outputs' width already.
    pub fn init_if_widths_differ(&self, init: &mut Init) -> Option<Linear> {
        (self.inputs != self.outputs).then(|| self.init(init))
    }
}

/// A linear map. Its weight is `[outputs, inputs]`, as in PyTorch.
#[derive(Module, Debug)]
pub struct Linear {
    weight: Weight,
    bias: Option<Param<Tensor<1>>>,
    gain: Option<Param<Tensor<1>>>,
}

impl Linear {
    /// The precision that it was packed in; f32 if it was not.
    pub fn precision(&self) -> Precision {
        self.weight.precision()
    }

    /// `[…, inputs]` to `[…, outputs]`.
    pub fn forward<const D: usize>(&self, x: Tensor<D>) -> Tensor<D> {
        ops::as_rows(x, |x| ops::linear(x, &[self.fused(None, None)]))
    }

    /// This layer, then the activation, then the sum with `residual`, as [`ops::linear`] takes them.
    pub fn fused(&self, activation: Option<Activation>, residual: Option<Tensor<3>>) -> (&Weight, Epilogue) {
        let gain = self.gain.as_ref().map(Param::val);
        let bias = self.bias.as_ref().map(|bias| gain.clone().into_iter().fold(bias.val(), Tensor::mul));
        (&self.weight, Epilogue { gain, bias, activation, residual, ..Epilogue::default() })
    }
}
