use burn::tensor::Tensor;

/// The `x` with `x·matrix = rows`, by conjugate gradients, since burn has no solver. The matrix is
/// the identity plus a scatter, most of whose eigenvalues are small, so few steps are needed.
pub(crate) fn solve(matrix: Tensor<2>, rows: Tensor<2>) -> Tensor<2> {
    let dot = |a: &Tensor<2>, b: &Tensor<2>| (a.clone() * b.clone()).sum_dim(1).clamp_min(1e-30);
    let (mut x, mut residual, mut direction) = (rows.zeros_like(), rows.clone(), rows);
    for _ in 0..4 * matrix.dims()[0] {
        let error = dot(&residual, &residual);
        if error.clone().max().into_scalar::<f32>() < 1e-14 {
            break;
        }
        let image = direction.clone().matmul(matrix.clone());
        let step = error.clone() / dot(&direction, &image);
        (x, residual) = (x + direction.clone() * step.clone(), residual - image * step);
        direction = direction * (dot(&residual, &residual) / error) + residual.clone();
    }
    x
}
