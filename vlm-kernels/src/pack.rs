//! The layouts that [`tile`](crate::tile) reads. The summed axis is cut into chunks of one vector of words.
//!
//! - A *tile* of the left operand is `[chunk][row][word]`, so packing it needs no transposition.
//!   It has room for the most rows, and a shorter one leaves the rest unread.
//! - A *panel* of the right operand is `[word][column]`, two vectors wide.
//!
//! Both are padded with zeros.

use std::ops::Range;

use crate::Activation;
use crate::format::Encoding;
use crate::simd::{MAX_LANES, Simd};

/// Rows of `width` values that lie `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub values: &'a [f32],
    pub count: usize,
    pub width: usize,
    pub stride: usize,
}

impl<'a> Rows<'a> {
    pub fn contiguous(values: &'a [f32], width: usize) -> Self {
        Self { values, count: values.len() / width, width, stride: width }
    }

    /// Up to `count` rows from `first` on.
    #[inline(always)]
    pub fn slice(self, first: usize, count: usize) -> Self {
        Self { values: &self.values[first * self.stride..], count: count.min(self.count - first), ..self }
    }

    /// For a sum across the rows: that `word` of each column from `first` on.
    #[inline(always)]
    fn words<S: Simd, E: Encoding>(&self, simd: S, word: usize, first: usize) -> S::Vector {
        let row = word * E::PER_WORD;
        E::join_lanes(simd, [simd.load(self.tail(row, first)), simd.load(self.tail(row + 1, first))])
    }

    /// Some columns with `activation` applied, in `room`, which must hold them in whole vectors.
    #[inline(always)]
    pub fn activated<S: Simd>(
        self,
        simd: S,
        activation: Activation,
        columns: Range<usize>,
        room: &mut [f32],
    ) -> Rows<'_> {
        let stride = columns.len().next_multiple_of(S::LANES);
        for (row, out) in room[..self.count * stride].chunks_exact_mut(stride).enumerate() {
            for (values, out) in self.tail(row, columns.start).chunks(S::LANES).zip(out.chunks_exact_mut(S::LANES)) {
                simd.store(simd.load(values), out);
            }
            activation.apply(simd, out);
        }
        Rows { values: room, count: self.count, width: columns.len(), stride }
    }

    /// A row from `column` on; empty past the last row or column.
    #[inline(always)]
    pub fn tail(&self, row: usize, column: usize) -> &'a [f32] {
        if row < self.count && column < self.width {
            &self.values[row * self.stride..][column..self.width]
        } else {
            &[]
        }
    }
}

/// The words in a tile whose rows have `values` values.
#[inline(always)]
pub(crate) fn tile_length<S: Simd, E: Encoding>(values: usize) -> usize {
    E::tile_rows::<S>() * E::words::<S>(values)
}

/// Packs `rows` as one tile, for as many chunks as `out` has.
#[inline(always)]
pub(crate) fn tile<S: Simd, E: Encoding>(simd: S, rows: Rows, out: &mut [f32]) {
    for row in 0..rows.count {
        tile_row::<S, E>(simd, rows.tail(row, 0), row, out);
    }
}

/// Packs `values` as that `row` of a tile.
#[inline(always)]
pub(crate) fn tile_row<S: Simd, E: Encoding>(simd: S, values: &[f32], row: usize, out: &mut [f32]) {
    for (values, out) in values.chunks(E::chunk::<S>()).zip(out.chunks_exact_mut(E::tile_rows::<S>() * S::LANES)) {
        simd.store(E::encode(simd, values), &mut out[row * S::LANES..][..S::LANES]);
    }
}

/// Packs some `columns` as the rows of one tile, so that the sum runs across the given rows.
#[inline(always)]
pub(crate) fn tile_from_columns<S: Simd, E: Encoding>(simd: S, rows: Rows, columns: Range<usize>, out: &mut [f32]) {
    for (chunk, out) in out.chunks_exact_mut(E::tile_rows::<S>() * S::LANES).enumerate() {
        for (first, out) in columns.clone().step_by(S::LANES).zip(out.chunks_mut(S::LANES * S::LANES)) {
            let mut square = [simd.splat(0.0); MAX_LANES];
            for (word, words) in square[..S::LANES].iter_mut().enumerate() {
                *words = rows.words::<S, E>(simd, chunk * S::LANES + word, first);
            }
            for (words, out) in transpose(simd, square).into_iter().zip(out.chunks_exact_mut(S::LANES)) {
                simd.store(words, out);
            }
        }
    }
}

/// [`panel_from_columns`] for all of them.
#[inline(always)]
pub(crate) fn panels_from_columns<S: Simd, E: Encoding>(simd: S, columns: Rows, out: &mut [f32]) {
    let panel = 2 * S::LANES;
    for (index, out) in out.chunks_exact_mut(panel * E::words::<S>(columns.width)).enumerate() {
        panel_from_columns::<S, E>(simd, columns.slice(index * panel, panel), out);
    }
}

/// [`panel_from_rows`] for all their columns.
#[inline(always)]
pub(crate) fn panels_from_rows<S: Simd, E: Encoding>(simd: S, rows: Rows, out: &mut [f32]) {
    let panel = 2 * S::LANES;
    for (index, out) in out.chunks_exact_mut(panel * E::words::<S>(rows.count)).enumerate() {
        panel_from_rows::<S, E>(simd, rows, index * panel, out);
    }
}

/// Packs a panel whose columns are the given rows, so that the sum runs along them.
#[inline(always)]
pub(crate) fn panel_from_columns<S: Simd, E: Encoding>(simd: S, columns: Rows, out: &mut [f32]) {
    for half in [0, S::LANES] {
        for (chunk, out) in out.chunks_exact_mut(2 * S::LANES * S::LANES).enumerate() {
            let mut square = [simd.splat(0.0); MAX_LANES];
            for (column, words) in square[..S::LANES].iter_mut().enumerate() {
                *words = E::encode(simd, columns.tail(half + column, chunk * E::chunk::<S>()));
            }
            for (words, out) in transpose(simd, square).into_iter().zip(out.chunks_exact_mut(2 * S::LANES)) {
                simd.store(words, &mut out[half..]);
            }
        }
    }
}

/// Packs a panel of the columns from `first` on, so that the sum runs across the given rows.
#[inline(always)]
pub(crate) fn panel_from_rows<S: Simd, E: Encoding>(simd: S, rows: Rows, first: usize, out: &mut [f32]) {
    for (word, out) in out.chunks_exact_mut(2 * S::LANES).enumerate() {
        for half in [0, S::LANES] {
            simd.store(rows.words::<S, E>(simd, word, first + half), &mut out[half..]);
        }
    }
}

/// A panel that is stored as `W`, with one value to a word.
#[inline(always)]
pub(crate) fn widen<'a, S: Simd, W: Encoding>(simd: S, panel: &[f32], out: &'a mut [f32]) -> &'a [f32] {
    for (words, out) in panel.chunks_exact(2 * S::LANES).zip(out.chunks_exact_mut(W::PER_WORD * 2 * S::LANES)) {
        for (index, out) in out.chunks_exact_mut(S::LANES).enumerate() {
            simd.store(W::widen(simd, simd.load(&words[index % 2 * S::LANES..]), index / 2), out);
        }
    }
    &out[..W::PER_WORD * panel.len()]
}

/// Zipping each vector with the one half the square below it, log₂ of the side times, transposes the square.
#[inline(always)]
pub(crate) fn transpose<S: Simd>(simd: S, mut square: [S::Vector; MAX_LANES]) -> [S::Vector; MAX_LANES] {
    for _ in 0..S::LANES.ilog2() {
        let before = square;
        for row in 0..S::LANES / 2 {
            [square[2 * row], square[2 * row + 1]] = simd.zip(before[row], before[row + S::LANES / 2]);
        }
    }
    square
}
