use std::f32::consts::FRAC_1_SQRT_2;

use burn::config::Config;
use burn::tensor::{Tensor, activation};

use crate::host;

/// An element-wise nonlinearity.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum Activation {
    /// `x·Φ(x)`, with the exact normal distribution.
    Gelu,
    /// GELU's approximation through `tanh`.
    GeluTanh,
    /// `x·sigmoid(1.702x)`.
    QuickGelu,
    /// `max(x, 0)`.
    Relu,
    /// `x·sigmoid(x)`.
    Silu,
}

impl Activation {
    /// Applies the function to every element.
    pub fn apply<const D: usize>(self, x: Tensor<D>) -> Tensor<D> {
        if let Some(y) = super::cpu::training::activate(&x, self) {
            return y;
        }
        match self {
            // All of burn's backends but the default one give GELU the gradient of its approximation.
            Self::Gelu if x.is_autodiff() && x.device() != host() => {
                ((x.clone() * FRAC_1_SQRT_2).erf() + 1.0) * x * 0.5
            }
            Self::Gelu => activation::gelu(x),
            Self::GeluTanh => activation::gelu_approximate(x),
            Self::QuickGelu => activation::sigmoid(x.clone() * 1.702) * x,
            Self::Relu => activation::relu(x),
            Self::Silu => activation::silu(x),
        }
    }
}
