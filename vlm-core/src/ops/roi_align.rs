use burn::config::Config;
use burn::tensor::{Tensor, TensorData};

/// Pools a box on a grid into bins, by bilinear sampling, as torchvision's `roi_align` does.
#[derive(Config, Debug, Copy)]
pub struct RoiAlign {
    /// Bins down and across.
    pub bins: [usize; 2],
    /// Samples along each side of a bin; without it, one for each cell that the side spans.
    pub samples: Option<usize>,
    /// Whether a cell's value stands at its centre. Early detectors put it at the corner.
    #[config(default = true)]
    pub aligned: bool,
}

impl RoiAlign {
    /// Pools the same number of `boxes` on each grid. They are `[left, top, right, bottom]`, in cells.
    ///
    /// # Shapes
    ///
    /// - `grid`: `[batch, rows, cols, channels]`
    /// - result: `[batch, boxes, bins down, bins across, channels]`
    ///
    /// # Panics
    ///
    /// If the boxes do not divide evenly among the grids.
    pub fn pool(&self, grid: Tensor<4>, boxes: &[[f32; 4]]) -> Tensor<5> {
        let ([batch, rows, cols, channels], [down, across]) = (grid.dims(), self.bins);
        let count = boxes.len() / batch;
        // A bin is a weighted sum of cells, so all of them are one product, which any backend can differentiate.
        let mut weights = Vec::with_capacity(boxes.len() * down * across * rows * cols);
        for &[left, top, right, bottom] in boxes {
            let by_col = self.weights(left, right, across, cols);
            for by_row in self.weights(top, bottom, down, rows) {
                weights.extend(
                    by_col.iter().flat_map(|by_col| by_row.iter().flat_map(move |y| by_col.iter().map(move |x| y * x))),
                );
            }
        }
        let weights = TensorData::new(weights, [batch, count * down * across, rows * cols]);
        Tensor::<3>::from_data(weights, &grid.device())
            .matmul(grid.reshape([batch, rows * cols, channels]))
            .reshape([batch, count, down, across, channels])
    }

    /// As [`pool`](Self::pool), for one box on one grid in main memory. It reads only the cells under the box, as a detector's many boxes on large grids need.
    pub fn pool_one(&self, grid: &[f32], [rows, cols, channels]: [usize; 3], corners: [f32; 4]) -> Vec<f32> {
        let ([left, top, right, bottom], [down, across]) = (corners, self.bins);
        let touched = |bins: Vec<Vec<f32>>| -> Vec<Vec<(usize, f32)>> {
            bins.into_iter().map(|bin| (0..).zip(bin).filter(|&(_, weight)| weight != 0.0).collect()).collect()
        };
        let [by_row, by_col] =
            [self.weights(top, bottom, down, rows), self.weights(left, right, across, cols)].map(touched);
        let mut pooled = vec![0.0; down * across * channels];
        for (bin, sums) in pooled.chunks_mut(channels).enumerate() {
            for &(row, vertical) in &by_row[bin / across] {
                for &(col, horizontal) in &by_col[bin % across] {
                    let cell = &grid[(row * cols + col) * channels..][..channels];
                    sums.iter_mut().zip(cell).for_each(|(sum, value)| *sum += vertical * horizontal * value);
                }
            }
        }
        pooled
    }

    /// Along one axis, each bin's weight for each of its `cells`.
    fn weights(&self, start: f32, end: f32, bins: usize, cells: usize) -> Vec<Vec<f32>> {
        let (start, extent) = if self.aligned { (start - 0.5, end - start) } else { (start, (end - start).max(1.0)) };
        let side = extent / bins as f32;
        let samples = self.samples.unwrap_or(side.ceil() as usize);
        let bin = |bin: usize| {
            let mut weights = vec![0.0; cells];
            let places =
                (0..samples).map(|sample| start + side * (bin as f32 + (sample as f32 + 0.5) / samples as f32));
            // A sample far outside adds nothing, and still counts.
            for place in places.filter(|place| (-1.0..=cells as f32).contains(place)) {
                let place = place.clamp(0.0, (cells - 1) as f32);
                weights[place as usize] += (1.0 - place.fract()) / samples as f32;
                weights[place.ceil() as usize] += place.fract() / samples as f32;
            }
            weights
        };
        (0..bins).map(bin).collect()
    }
}
