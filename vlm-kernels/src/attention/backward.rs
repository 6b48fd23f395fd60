use std::f32::consts::LOG2_E;

use rayon::prelude::*;

use super::cache::panel_lengths;
use super::{Attention, Source, multiply, scale_to_peak};
use crate::activation::exp2;
use crate::format::Encoding;
use crate::isa::dispatch;
use crate::pack::{self, Rows};
use crate::scratch::Scratch;
use crate::simd::{MAX_LANES, Simd};
use crate::strips::{Strip, strips};
use crate::tile::{MAX_ROWS, Product, Split};
use crate::{Buffer, Format, Isa};

/// About the most weights that are held at once, so that they stay in a core's cache.
const BAND_WEIGHTS: usize = 1 << 16;

impl Attention<'_> {
    /// The gradients of the queries, keys and values, from the result's. The weights are computed again, and never stored whole.
    ///
    /// # Panics
    ///
    /// As [`run`](Self::run), and if the keys are cached or have fewer heads.
    pub fn gradients(&self, isa: Isa, format: Format, gradient: &[f32]) -> [Buffer; 3] {
        let Source::Plain(key, value) = self.source else { panic!("cached keys have no gradient") };
        assert!(self.key_heads == self.heads && gradient.len() == self.query.len(), "the sizes must fit");
        let mut results = [self.query, key, value].map(|values| Buffer::take(values.len()));
        let [of_query, of_key, of_value] = results.each_mut().map(|result| {
            let rows = result.len() / self.width() / self.batch;
            strips(result, self.width(), (0..=self.batch).map(move |sequence| sequence * rows), self.head_width)
        });
        (of_query, of_key, of_value).into_par_iter().for_each(|results| {
            Scratch::with(|scratch| {
                dispatch!(isa, format, |simd, E| simd.vectorize(
                    #[inline(always)]
                    || self.head_gradients::<_, E>(simd, [self.query, key, value, gradient], results, scratch)
                ));
            });
        });
        results
    }

    /// The keys' and values' gradients are summed in transposed form, so that only the narrow operands need transposing.
    #[inline(always)]
    fn head_gradients<S: Simd, E: Encoding>(
        &self,
        simd: S,
        operands: [&[f32]; 4],
        (mut of_query, of_key, of_value): (Strip, Strip, Strip),
        scratch: &mut Scratch,
    ) {
        let (panel, (queries, keys), head_width) = (2 * S::LANES, self.lengths(), self.head_width);
        let (first_row, column) = (of_query.rows().start, of_query.columns().start);
        let sequence = first_row / queries;
        let [query, key, value, gradient] = operands.map(|all| {
            let count = all.len() / self.width() / self.batch;
            Rows {
                values: &all[sequence * count * self.width() + column..],
                count,
                width: head_width,
                stride: self.width(),
            }
        });

        let (padded_keys, padded_width) = (keys.next_multiple_of(panel), head_width.next_multiple_of(panel));
        let (head_words, key_words) = (E::words::<S>(head_width), E::words::<S>(keys));
        let bands = Split::at_most((BAND_WEIGHTS / padded_keys).max(4 * MAX_ROWS), queries);
        let (band_rows, columns) = (queries.div_ceil(bands.parts), Split::at_most(E::tile_rows::<S>(), head_width));
        let [by_keys, by_columns] = panel_lengths::<S, E>(keys, head_width);
        let [
            key_panels,
            value_panels,
            key_rows,
            key_bias,
            tile,
            sums,
            weights,
            slopes,
            turned,
            right,
            key_sums,
            value_sums,
        ] = scratch.carve([
            by_keys,
            by_keys,
            by_columns,
            padded_keys,
            MAX_ROWS * head_words.max(key_words),
            MAX_ROWS * padded_width,
            band_rows * padded_keys,
            band_rows * padded_keys,
            columns.parts * pack::tile_length::<S, E>(band_rows),
            panel * E::words::<S>(band_rows),
            head_width * padded_keys,
            head_width * padded_keys,
        ]);
        pack::panels_from_columns::<S, E>(simd, key, key_panels);
        pack::panels_from_columns::<S, E>(simd, value, value_panels);
        pack::panels_from_rows::<S, E>(simd, key, key_rows);
        self.fill_key_bias(sequence, key_bias);

        let scale = (head_width as f32).sqrt().recip();
        for band in 0..bands.parts {
            let (start, count) = (bands.start(band), bands.range(band).len());
            let tiles = Split::at_most(E::tile_rows::<S>(), count);
            for index in 0..tiles.parts {
                let (first, rows) = (start + tiles.start(index), tiles.range(index).len());
                let (reach, seen) = self.reach_of(first_row + first, rows);
                let span = seen.next_multiple_of(panel);
                let [weights, slopes] =
                    [&mut *weights, &mut *slopes].map(|all| &mut all[tiles.start(index) * padded_keys..]);
                let left = &mut tile[..pack::tile_length::<S, E>(head_width)];
                for (source, panels, out) in [(query, &*key_panels, &mut *weights), (gradient, value_panels, slopes)] {
                    pack::tile::<S, E>(simd, source.slice(first, rows), left);
                    multiply::<S, E>(simd, rows, left, &panels[..span * head_words], head_words, out, padded_keys);
                }
                for row in 0..rows {
                    let [weights, slopes] =
                        [&mut *weights, &mut *slopes].map(|all| &mut all[row * padded_keys..][..padded_keys]);
                    if let Some(reach) = reach {
                        weights[reach[row].min(span)..span].fill(f32::NEG_INFINITY);
                        weights[span..].fill(0.0);
                        slopes[span..].fill(0.0);
                    }
                    through_softmax(simd, &mut weights[..span], &mut slopes[..span], key_bias, scale);
                }
                let left = &mut tile[..pack::tile_length::<S, E>(seen)];
                pack::tile::<S, E>(simd, Rows { values: slopes, count: rows, width: span, stride: padded_keys }, left);
                multiply::<S, E>(simd, rows, left, key_rows, key_words, sums, padded_width);
                for (row, sums) in sums.chunks_exact(padded_width).take(rows).enumerate() {
                    of_query.row(first_row + first + row).copy_from_slice(&sums[..head_width]);
                }
            }

            let (tile_length, right) = (pack::tile_length::<S, E>(count), &mut right[..panel * E::words::<S>(count)]);
            for (narrow, wide, totals) in [(query, &*slopes, &mut *key_sums), (gradient, weights, value_sums)] {
                for (index, out) in turned.chunks_exact_mut(tile_length).take(columns.parts).enumerate() {
                    pack::tile_from_columns::<S, E>(simd, narrow.slice(start, count), columns.range(index), out);
                }
                for first in (0..padded_keys).step_by(panel) {
                    pack::panel_from_rows::<S, E>(
                        simd,
                        Rows::contiguous(wide, padded_keys).slice(0, count),
                        first,
                        right,
                    );
                    for (index, left) in turned.chunks_exact(tile_length).take(columns.parts).enumerate() {
                        let (rows, sums) =
                            (columns.range(index).len(), &mut totals[columns.start(index) * padded_keys + first..]);
                        Product { rows, left, right, sums, stride: padded_keys, resume: band > 0, upcoming: &[] }
                            .run::<S, E>(simd);
                    }
                }
            }
        }
        write_transposed(simd, Rows::contiguous(key_sums, padded_keys), of_key);
        write_transposed(simd, Rows::contiguous(value_sums, padded_keys), of_value);
    }
}

/// Turns one query's scores into its weights, and the weights' gradient into the unscaled scores'.
#[inline(always)]
fn through_softmax<S: Simd>(simd: S, weights: &mut [f32], slopes: &mut [f32], bias: &[f32], scale: f32) {
    let peak = scale_to_peak(simd, weights, bias, scale * LOG2_E);
    let [mut total, mut mean] = [simd.splat(0.0); 2];
    for (weights, slopes) in weights.chunks_exact_mut(S::LANES).zip(slopes.chunks_exact(S::LANES)) {
        let weight = exp2(simd, simd.sub(simd.load(weights), peak));
        simd.store(weight, weights);
        (total, mean) = (simd.add(total, weight), simd.mul_add(weight, simd.load(slopes), mean));
    }
    let total = simd.sum_lanes(total);
    let inverse = if total == 0.0 { 0.0 } else { total.recip() };
    let mean = simd.splat(simd.sum_lanes(mean) * inverse);
    for (weights, slopes) in weights.chunks_exact_mut(S::LANES).zip(slopes.chunks_exact_mut(S::LANES)) {
        let weight = simd.mul(simd.load(weights), simd.splat(inverse));
        simd.store(weight, weights);
        simd.store(simd.mul(simd.mul(weight, simd.splat(scale)), simd.sub(simd.load(slopes), mean)), slopes);
    }
}

#[inline(always)]
fn write_transposed<S: Simd>(simd: S, columns: Rows, mut out: Strip) {
    let rows = out.rows();
    for first in rows.clone().step_by(S::LANES) {
        for start in (0..columns.count).step_by(S::LANES) {
            let mut square = [simd.splat(0.0); MAX_LANES];
            for (column, values) in square[..S::LANES].iter_mut().enumerate() {
                *values = simd.load(columns.tail(start + column, first - rows.start));
            }
            for (row, values) in (first..rows.end).zip(pack::transpose(simd, square)).take(S::LANES) {
                simd.store(values, &mut out.row(row)[start..]);
            }
        }
    }
}
