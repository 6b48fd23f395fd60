use burn::tensor::{Tensor, module};

use super::{Activation, cpu};
use crate::Weight;

/// What follows a product, in the order of the fields. A kernel does it all in the same pass.
#[derive(Debug, Clone, Default)]
pub struct Epilogue {
    /// Multiplies every row, `[outputs]`.
    pub gain: Option<Tensor<1>>,
    /// Added to every row, `[outputs]`.
    pub bias: Option<Tensor<1>>,
    /// Applied after the bias.
    pub activation: Option<Activation>,
    /// Multiplies what the activation gives, `[batch, length, outputs]`, as a gate does.
    pub factor: Option<Tensor<3>>,
    /// Added next, `[batch, length, outputs]`.
    pub residual: Option<Tensor<3>>,
    /// Applied to the sum.
    pub closing: Option<Activation>,
}

impl Epilogue {
    /// Applies it to a product, in ordinary operations.
    pub fn apply(self, y: Tensor<3>) -> Tensor<3> {
        let y = self.gain.into_iter().fold(y, |y, gain| y * gain.unsqueeze());
        let y = self.bias.into_iter().fold(y, |y, bias| y + bias.unsqueeze());
        let y = self.activation.into_iter().fold(y, |y, activation| activation.apply(y));
        let y = self.factor.into_iter().fold(y, Tensor::mul);
        let y = self.residual.into_iter().fold(y, Tensor::add);
        self.closing.into_iter().fold(y, |y, closing| closing.apply(y))
    }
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
    cpu::linear(&x, layers).or_else(|| cpu::training::linear(x.clone(), layers)).unwrap_or_else(|| {
        layers.iter().cloned().fold(x, |x, (weight, mut epilogue)| {
            let bias = epilogue.bias.take_if(|_| epilogue.gain.is_none() && weight.half_on(&x.device()).is_none());
            epilogue.apply(weight.multiply(x, |x, matrix| module::linear(x, matrix.transpose(), bias)))
        })
    })
}

/// Applies to `[…, width]` an operation on each vector of `[batch, length, width]`.
pub(crate) fn as_rows<const D: usize>(x: Tensor<D>, apply: impl FnOnce(Tensor<3>) -> Tensor<3>) -> Tensor<D> {
    let mut shape = x.dims();
    let y = apply(x.reshape([1, shape[..D - 1].iter().product(), shape[D - 1]]));
    shape[D - 1] = y.dims()[2];
    y.reshape(shape)
}
