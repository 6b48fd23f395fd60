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

/// `x·weightᵀ`, then the epilogue.
///
/// # Shapes
///
/// - `x`: `[batch, length, inputs]`
/// - `weight`: `[outputs, inputs]`
/// - result: `[batch, length, outputs]`
pub fn linear(x: Tensor<3>, weight: &Weight, epilogue: Epilogue) -> Tensor<3> {
    if let Some(y) = weight.packed().and_then(|matrix| cpu::linear(&x, matrix, &epilogue)) {
        return y;
    }
    let mut y = module::linear(x, weight.val().transpose(), epilogue.bias);
    if let Some(activation) = epilogue.activation {
        y = activation.apply(y);
    }
    match epilogue.residual {
        Some(residual) => y + residual,
        None => y,
    }
}
