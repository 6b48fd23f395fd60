use std::ops::Range;

use rayon::prelude::*;

use crate::Buffer;
use crate::format::Encoding;
use crate::pack::{self, Rows};
use crate::scratch::Scratch;
use crate::simd::Simd;

/// A square that slides over a grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    /// Its side, in cells.
    pub size: usize,
    /// The step between its places.
    pub stride: usize,
    /// The cells that it may reach beyond each edge.
    pub padding: usize,
}

impl Window {
    /// Each cell alone.
    pub const POINT: Self = Self { size: 1, stride: 1, padding: 0 };

    /// A window of odd `size`, centred on every `stride`th cell.
    pub fn centred(size: usize, stride: usize) -> Self {
        Self { size, stride, padding: size / 2 }
    }

    /// The number of its places along `length` cells.
    pub fn places(self, length: usize) -> usize {
        (length + 2 * self.padding).checked_sub(self.size).map_or(0, |room| room / self.stride + 1)
    }

    /// At one place: the offset in the window of its first cell on the grid, and those cells.
    fn cover(self, place: usize, length: usize) -> (usize, Range<usize>) {
        let start = place * self.stride;
        let cell = |padded: usize| padded.saturating_sub(self.padding).min(length);
        (self.padding.saturating_sub(start).min(self.size), cell(start)..cell(start + self.size))
    }
}

/// What a window covers at each of its places on a batch of grids.
#[derive(Debug, Clone, Copy)]
pub struct Patches<'a> {
    values: &'a [f32],
    dims: [usize; 4],
    window: Window,
}

impl<'a> Patches<'a> {
    /// Over row-major `values` of shape `[batch, rows, cols, channels]`.
    ///
    /// # Panics
    ///
    /// If `values` has another length, or a cell has no channel.
    pub fn new(values: &'a [f32], dims: [usize; 4], window: Window) -> Self {
        assert!(dims[3] > 0 && values.len() == dims.iter().product(), "the values must fill the grids");
        Self { values, dims, window }
    }

    /// The largest value of each channel in each patch, `[batch, rows, cols, channels]`.
    pub fn max_pool(&self) -> Buffer {
        let channels = self.dims[3];
        let mut out = Buffer::take(self.count() * channels);
        out.par_chunks_mut(channels).with_min_len(64).enumerate().for_each(|(patch, out)| {
            out.fill(f32::NEG_INFINITY);
            for cell in self.runs(patch).flat_map(|(_, run)| self.values[run].chunks_exact(channels)) {
                out.iter_mut().zip(cell).for_each(|(most, &value)| *most = if *most > value { *most } else { value });
            }
        });
        out
    }

    /// Each patch as a row, with zeros beyond the edges.
    pub fn unfold(&self) -> Buffer {
        let mut out = Buffer::take(self.count() * self.width());
        out.par_chunks_mut(self.width()).with_min_len(64).enumerate().for_each(|(patch, out)| {
            out.fill(0.0);
            self.runs(patch).for_each(|(offset, run)| out[offset..][..run.len()].copy_from_slice(&self.values[run]));
        });
        out
    }

    /// The grids' gradient, from that of what [`unfold`](Self::unfold) gave.
    pub fn fold(&self, gradient: &[f32]) -> Buffer {
        let (mut out, [batch, ..]) = (Buffer::take(self.values.len()), self.dims);
        let grids = (out.par_chunks_mut(self.values.len() / batch), gradient.par_chunks(gradient.len() / batch));
        grids.into_par_iter().for_each(|(out, gradient)| {
            out.fill(0.0);
            for (patch, gradient) in gradient.chunks_exact(self.width()).enumerate() {
                for (offset, run) in self.runs(patch) {
                    out[run].iter_mut().zip(&gradient[offset..]).for_each(|(sum, value)| *sum += value);
                }
            }
        });
        out
    }

    pub(crate) fn count(&self) -> usize {
        let [batch, rows, cols, _] = self.dims;
        batch * self.window.places(rows) * self.window.places(cols)
    }

    /// The values in a patch, which run by row, then column, then channel.
    pub(crate) fn width(&self) -> usize {
        self.window.size.pow(2) * self.dims[3]
    }

    /// Each stretch of a patch that lies on the grid: its offset in the patch, and its place among the values.
    #[inline(always)]
    fn runs(&self, patch: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        let ([_, rows, cols, channels], window) = (self.dims, self.window);
        let (line, across, down) = (patch / window.places(cols), window.places(cols), window.places(rows));
        let ((top, covered_rows), (left, covered_cols)) =
            (window.cover(line % down, rows), window.cover(patch % across, cols));
        covered_rows.enumerate().map(move |(index, row)| {
            let first = (line / down * rows + row) * cols + covered_cols.start;
            (((top + index) * window.size + left) * channels, first * channels..(first + covered_cols.len()) * channels)
        })
    }

    /// Packs `count` patches as one tile, with zeros beyond the edges. No unfolded copy of the grid is ever made.
    #[inline(always)]
    pub(crate) fn pack<S: Simd, E: Encoding>(
        &self,
        simd: S,
        first: usize,
        count: usize,
        scratch: &mut Scratch,
        out: &mut [f32],
    ) {
        let width = self.width();
        if self.window == Window::POINT {
            return pack::tile::<S, E>(simd, Rows::contiguous(self.values, width).slice(first, count), out);
        }
        let [gathered] = scratch.carve([count * width]);
        for (patch, gathered) in (first..).zip(gathered.chunks_exact_mut(width)) {
            let mut filled = 0;
            for (offset, run) in self.runs(patch) {
                if filled < offset {
                    gathered[filled..offset].fill(0.0);
                }
                filled = offset + run.len();
                for (values, out) in
                    self.values[run].chunks(S::LANES).zip(gathered[offset..filled].chunks_mut(S::LANES))
                {
                    simd.store(simd.load(values), out);
                }
            }
            gathered[filled..].fill(0.0);
        }
        pack::tile::<S, E>(simd, Rows::contiguous(gathered, width), out);
    }
}
