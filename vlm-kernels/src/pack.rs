//! The layouts that [`tile`](crate::tile) reads. The summed axis is cut into chunks of one vector of words.
//!
//! - A *tile* of the left operand is `[chunk][row][word]`, so packing it needs no transposition.
//!   It has room for the most rows, and a shorter one leaves the rest unread.
//! - A *panel* of the right operand is `[word][column]`, two vectors wide.
//!
//! Both are padded with zeros.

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

    /// A row from `column` on; empty past the last row or column.
    #[inline(always)]
    fn tail(&self, row: usize, column: usize) -> &'a [f32] {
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
        let chunks = out.chunks_exact_mut(E::tile_rows::<S>() * S::LANES);
        for (values, out) in rows.tail(row, 0).chunks(E::chunk::<S>()).zip(chunks) {
            simd.store(E::encode(simd, values), &mut out[row * S::LANES..][..S::LANES]);
        }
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
            let (row, column) = (word * E::PER_WORD, first + half);
            let values = [simd.load(rows.tail(row, column)), simd.load(rows.tail(row + 1, column))];
            simd.store(E::join_lanes(simd, values), &mut out[half..]);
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
fn transpose<S: Simd>(simd: S, mut square: [S::Vector; MAX_LANES]) -> [S::Vector; MAX_LANES] {
    for _ in 0..S::LANES.ilog2() {
        let before = square;
        for row in 0..S::LANES / 2 {
            [square[2 * row], square[2 * row + 1]] = simd.zip(before[row], before[row + S::LANES / 2]);
        }
    }
    square
}
