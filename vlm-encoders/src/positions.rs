//! Positions on a grid of any size.

use std::f32::consts::TAU;

use burn::config::Config;
use burn::tensor::{Device, Tensor, TensorData};

/// DETR's fixed positions, `[1, rows × cols, width]`: waves of the row, then of the column, each
/// as a fraction of the grid.
pub fn sine([rows, cols]: [usize; 2], width: usize, device: &Device) -> Tensor<3> {
    let waves = |cells: usize, count: usize| -> Vec<Vec<f32>> {
        let wave = |cell: usize, index: usize| {
            let period = 1e4f32.powf((index / 2 * 2) as f32 / count as f32);
            let angle = (cell + 1) as f32 / (cells as f32 + 1e-6) * TAU / period;
            if index.is_multiple_of(2) { angle.sin() } else { angle.cos() }
        };
        (0..cells).map(|cell| (0..count).map(|index| wave(cell, index)).collect()).collect()
    };
    let (by_row, by_col) = (waves(rows, width / 2), waves(cols, width - width / 2));
    let cells: Vec<&[f32]> = by_row.iter().flat_map(|row| by_col.iter().flat_map(|col| [&row[..], col])).collect();
    Tensor::from_data(TensorData::new(cells.concat(), [1, rows * cols, width]), device)
}

/// How learned positions are fitted to another grid, as by PyTorch's `interpolate`.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum Stretch {
    /// Keys' cubic, with the grids' outer edges aligned, as in ViT.
    Bicubic,
    /// Linear, with the corner cells aligned, as in ViLT.
    Bilinear,
}

impl Stretch {
    /// `[side², width]` to `[rows × cols, width]`.
    pub(crate) fn apply(self, positions: Tensor<2>, side: usize, [rows, cols]: [usize; 2]) -> Tensor<2> {
        let ([_, width], device) = (positions.dims(), positions.device());
        let by_rows = self.matrix(side, rows, &device).matmul(positions.reshape([side, side * width]));
        let across = self.matrix(side, cols, &device).unsqueeze::<3>();
        across.matmul(by_rows.reshape([rows, side, width])).reshape([rows * cols, width])
    }

    /// `[to, from]`. The edges repeat.
    fn matrix(self, from: usize, to: usize, device: &Device) -> Tensor<2> {
        const A: f32 = -0.75;
        let mut weights = vec![0.0; to * from];
        for (target, weights) in weights.chunks_mut(from).enumerate() {
            let place = match self {
                Self::Bicubic => (target as f32 + 0.5) * from as f32 / to as f32 - 0.5,
                Self::Bilinear => (target * (from - 1)) as f32 / (to - 1).max(1) as f32,
            };
            for source in [-1.0, 0.0, 1.0, 2.0].map(|step| place.floor() + step) {
                weights[(source as usize).min(from - 1)] += match (self, (source - place).abs()) {
                    (Self::Bilinear, x) => (1.0 - x).max(0.0),
                    (Self::Bicubic, x @ ..=1.0) => ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0,
                    (Self::Bicubic, x) => A * (((x - 5.0) * x + 8.0) * x - 4.0),
                };
            }
        }
        Tensor::from_data(TensorData::new(weights, [to, from]), device)
    }
}
