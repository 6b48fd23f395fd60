use burn::tensor::ops::{ConvOptions, MaxPoolOptions};
use burn::tensor::{Tensor, module};
pub use vlm_kernels::Window;

use super::{Epilogue, cpu, linear};
use crate::Weight;

/// [`linear`] over what `window` covers at each of its places, with zeros beyond the edges.
///
/// So the first layer is a convolution, and any later one is a convolution of size 1.
///
/// # Shapes
///
/// - `x`: `[batch, rows, cols, channels]`
/// - the first weight: `[outputs, size × size × channels]`
/// - a residual: `[batch, places, outputs]`
/// - result: `[batch, places down, places across, outputs]`
pub fn convolve(x: Tensor<4>, window: Window, layers: &[(&Weight, Epilogue)]) -> Tensor<4> {
    let [batch, rows, cols, channels] = x.dims();
    let (down, across) = (window.places(rows), window.places(cols));
    let y = cpu::convolve(&x, window, layers).unwrap_or_else(|| {
        let Some(((weight, epilogue), later)) = layers.split_first().filter(|_| window != Window::POINT) else {
            return linear(x.reshape([batch, rows * cols, channels]), layers);
        };
        if let Some(patches) = cpu::training::unfold(&x, window, weight) {
            return linear(patches, layers);
        }
        let y = weight.multiply(x, |x, matrix| {
            let [outputs, _] = matrix.dims();
            let kernel = matrix.reshape([outputs, window.size, window.size, channels]).permute([0, 3, 1, 2]);
            let options = ConvOptions::new([window.stride; 2], [window.padding; 2], [1; 2], 1);
            module::conv2d(x.permute([0, 3, 1, 2]), kernel, None, options).permute([0, 2, 3, 1])
        });
        let [.., outputs] = y.dims();
        linear(epilogue.clone().apply(y.reshape([batch, down * across, outputs])), later)
    });
    let [_, _, outputs] = y.dims();
    y.reshape([batch, down, across, outputs])
}

/// Each channel's largest value under `window`, over `[batch, rows, cols, channels]`.
pub fn max_pool(x: Tensor<4>, window: Window) -> Tensor<4> {
    cpu::max_pool(&x, window).unwrap_or_else(|| {
        let options =
            MaxPoolOptions::new([window.size; 2]).with_stride([window.stride; 2]).with_padding([window.padding; 2]);
        module::max_pool2d(x.permute([0, 3, 1, 2]), options).permute([0, 2, 3, 1])
    })
}
