use burn::tensor::{Tensor, module};

use super::{Activation, cpu};
use crate::Weight;

/// What follows a product, in the order of the fields. A kernel does it all in the same pass.
#[derive(Debug, Clone, Default)]
pub struct Epilogue {
    /// Added to every row, `[outputs]`.
    pub bias: Option<Tensor<1>>,
    /// Applied after the bias.
    pub activation: Option<Activation>,
    /// Added last, `[batch, length, outputs]`.
    pub residual: Option<Tensor<3>>,
}

/// For each layer in turn, `x·weightᵀ` and then the epilogue.
///
/// Layers that follow each other directly are given together, so that a kernel can keep what passes
/// between them in its own layout.
///
/// # Shapes
///
/// - `x`: `[batch, length, inputs]`
/// - each weight: `[outputs, inputs]`
/// - result: `[batch, length, outputs]`
pub fn linear(x: Tensor<3>, layers: &[(&Weight, Epilogue)]) -> Tensor<3> {
    cpu::linear(&x, layers).unwrap_or_else(|| {
        layers.iter().cloned().fold(x, |x, (weight, Epilogue { bias, activation, residual })| {
            let y = module::linear(x, weight.val().transpose(), bias);
            let y = activation.iter().fold(y, |y, activation| activation.apply(y));
            residual.into_iter().fold(y, Tensor::add)
        })
    })
}
