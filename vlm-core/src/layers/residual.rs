use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;

use super::Norm;
use crate::training::dropout;

/// Where a residual connection normalises.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum NormPlacement {
    /// `x + sublayer(norm(x))`.
    Pre,
    /// `norm(x + sublayer(x))`.
    Post,
}

/// A sublayer with its norm and skip connection.
#[derive(Module, Debug)]
pub struct Residual<S> {
    sublayer: S,
    norm: Norm,
    #[module(skip)]
    placement: NormPlacement,
    #[module(skip)]
    dropout: f32,
}

impl<S> Residual<S> {
    /// Wraps `sublayer`.
    pub fn new(sublayer: S, norm: Norm, placement: NormPlacement) -> Self {
        Self { sublayer, norm, placement, dropout: 0.0 }
    }

    /// Zeroes this share of the sublayer's output in [training](crate::Training).
    #[must_use]
    pub fn with_dropout(self, dropout: f32) -> Self {
        Self { dropout, ..self }
    }

    /// What the sublayer would be given for `x`.
    pub fn input(&self, x: Tensor<3>) -> Tensor<3> {
        match self.placement {
            NormPlacement::Pre => self.norm.forward(x),
            NormPlacement::Post => x,
        }
    }

    /// Calls `apply(sublayer, input, skip)`, which must return the sublayer's output plus `skip`.
    ///
    /// The sum is left to the sublayer so that it can be fused into its last product.
    pub fn forward(&self, x: Tensor<3>, apply: impl FnOnce(&S, Tensor<3>, Tensor<3>) -> Tensor<3>) -> Tensor<3> {
        let y = match dropout(self.dropout) {
            Some(thin) => thin(apply(&self.sublayer, self.input(x.clone()), x.zeros_like())) + x,
            None => apply(&self.sublayer, self.input(x.clone()), x),
        };
        match self.placement {
            NormPlacement::Pre => y,
            NormPlacement::Post => self.norm.forward(y),
        }
    }
}
