//! Pictures as grids of square cells.

use burn::tensor::Tensor;
use burn::tensor::ops::PadMode;
use vlm_core::{Error, Layout, Result, Tokens, VisionEncoder, VisionProfile, Visual, VisualKind};

/// The input's pictures, which must have `channels` and be at least `least_side` each way.
pub(crate) fn pixels(input: &Visual, channels: usize, least_side: usize) -> Result<Tensor<4>> {
    let pixels = input.pixels()?;
    match pixels.dims() {
        [batch, own, height, width] if batch > 0 && own == channels && height.min(width) >= least_side => Ok(pixels),
        dims => Err(Error::Shape(format!(
            "pixels of shape {dims:?} do not fit the encoder, which takes [batch, {channels}, height, width] with sides of at least {least_side}"
        ))),
    }
}

/// `[batch, channels, height, width]` to `[batch, rows × cols, channels × side²]`, cut or filled with zeros to fit.
pub(crate) fn cut(pixels: Tensor<4>, side: usize, [rows, cols]: [usize; 2]) -> Tensor<3> {
    let [batch, channels, height, width] = pixels.dims();
    let missing = [(0, (rows * side).saturating_sub(height)), (0, (cols * side).saturating_sub(width))];
    let pixels = if missing == [(0, 0); 2] { pixels } else { pixels.pad(missing, PadMode::Constant(0.0)) };
    pixels
        .slice([0..batch, 0..channels, 0..rows * side, 0..cols * side])
        .reshape([batch, channels, rows, side, cols, side])
        .permute([0, 2, 4, 1, 3, 5])
        .reshape([batch, rows * cols, channels * side * side])
}

/// The profile of an encoder that `wrapper` is to give plain pictures.
pub(crate) fn picture_profile(wrapper: &str, inner: &impl VisionEncoder) -> Result<VisionProfile> {
    match inner.profile() {
        profile if profile.takes == VisualKind::Pixels => Ok(profile),
        VisionProfile { takes, .. } => {
            Err(Error::Refused(format!("{wrapper} needs an encoder of pictures, not one of {takes}")))
        }
    }
}

/// The content of a backbone's tokens, `[batch, rows, cols, width]`.
pub(crate) fn as_grid(tokens: &Tokens) -> Result<Tensor<4>> {
    let [batch, _, width] = tokens.dims();
    match *tokens.layout() {
        Layout::Grid { frames: 1, rows, cols, .. } => Ok(tokens.content().values().reshape([batch, rows, cols, width])),
        _ => Err(Error::Refused("its backbone must give a grid, as `ResNet` and `PatchEncoder` do".into())),
    }
}

/// `[batch, rows, cols, width]` as tokens.
pub(crate) fn as_tokens(grid: Tensor<4>) -> Result<Tokens> {
    let [_, rows, cols, _] = grid.dims();
    Tokens::new(grid.flatten(1, 2)).with_layout(Layout::grid(rows, cols))
}
