use burn::config::Config;
use burn::tensor::{Tensor, activation};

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
        match self {
            Self::Gelu => activation::gelu(x),
            Self::GeluTanh => activation::gelu_approximate(x),
            Self::QuickGelu => activation::sigmoid(x.clone() * 1.702) * x,
            Self::Relu => activation::relu(x),
            Self::Silu => activation::silu(x),
        }
    }
}
