use burn::tensor::{Tensor, module};

use super::cpu;

/// Brings each vector to zero mean and unit variance, then scales and shifts it.
///
/// # Shapes
///
/// - `x` and the result: `[batch, length, width]`
/// - `gain`, `bias`: `[width]`
pub fn layer_norm(x: Tensor<3>, gain: Tensor<1>, bias: Tensor<1>, epsilon: f64) -> Tensor<3> {
    cpu::layer_norm(&x, &gain, &bias, epsilon)
        .or_else(|| cpu::training::norm(&x, &gain, Some(&bias), epsilon))
        .unwrap_or_else(|| module::layer_norm(x, gain, Some(bias), epsilon))
}

/// Divides each vector of `[batch, length, width]` by its root mean square, then scales it by `gain`.
pub fn rms_norm(x: Tensor<3>, gain: Tensor<1>, epsilon: f64) -> Tensor<3> {
    cpu::rms_norm(&x, &gain, epsilon)
        .or_else(|| cpu::training::norm(&x, &gain, None, epsilon))
        .unwrap_or_else(|| x.clone() / (x.square().mean_dim(2) + epsilon).sqrt() * gain.unsqueeze())
}

/// Scales each vector along the last axis to length 1. One of zeros stays zero.
pub fn unit_length<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    let length = x.clone().square().sum_dim(D - 1).clamp_min(1e-24).sqrt();
    x / length
}

/// The cosine of each row of `[…, n, width]` with each row of `[…, m, width]`, as `[…, n, m]`.
pub fn cosines<const D: usize>(a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    unit_length(a).matmul(unit_length(b).transpose())
}
