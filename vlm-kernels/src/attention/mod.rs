mod backward;
mod cache;

use std::f32::consts::LOG2_E;

pub use cache::KeyValueCache;
use cache::{Panels, panel_lengths};

use rayon::prelude::*;

use crate::activation::exp2;
use crate::format::Encoding;
use crate::isa::dispatch;
use crate::pack::{self, Rows};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::strips::{Strip, strips};
use crate::tile::{MAX_ROWS, Product, Split};
use crate::{Buffer, Format, Isa};

/// Scaled dot-product attention. Heads lie side by side in each row, so nothing is transposed.
#[derive(Debug, Clone, Copy)]
pub struct Attention<'a> {
    /// `[batch, queries, heads × head_width]`.
    pub query: &'a [f32],
    /// The keys and values.
    pub source: Source<'a>,
    /// The number of sequences.
    pub batch: usize,
    /// The number of heads of queries.
    pub heads: usize,
    /// The number of heads of keys and values, each of which serves a run of those.
    pub key_heads: usize,
    /// The width of each head.
    pub head_width: usize,
    /// `[batch, keys]`: false for a key that no query sees.
    pub keep: Option<&'a [bool]>,
    /// `[batch, queries]`: how many leading keys each query may see. Later ones are not computed.
    pub reach: Option<&'a [usize]>,
}

/// What [`Attention`] reads.
#[derive(Debug, Clone, Copy)]
pub enum Source<'a> {
    /// Keys and values, each `[batch, keys, key_heads × head_width]`.
    Plain(&'a [f32], &'a [f32]),
    /// All that a cache holds.
    Cached(&'a KeyValueCache),
}

impl Attention<'_> {
    /// The result, shaped as the queries. A query that sees no key gives zeros.
    ///
    /// # Panics
    ///
    /// If a size is zero, or a slice's length does not fit the sizes.
    pub fn run(&self, isa: Isa, format: Format) -> Buffer {
        let (position, (queries, keys)) = (self.batch * self.width(), self.lengths());
        assert!(queries > 0 && self.query.len() == queries * position, "the queries must make whole rows");
        let fits = match self.source {
            Source::Plain(key, value) => key.len() == keys * self.batch * self.key_width() && value.len() == key.len(),
            Source::Cached(cache) => {
                (cache.isa, cache.format, cache.dims) == (isa, format, [self.batch, self.key_heads, self.head_width])
            }
        };
        assert!(
            keys > 0 && fits && self.heads.is_multiple_of(self.key_heads),
            "the keys and values must fit the queries"
        );
        assert!(self.keep.is_none_or(|keep| keep.len() == self.batch * keys), "there must be a flag for each key");
        assert!(
            self.reach.is_none_or(|reach| reach.len() == self.batch * queries),
            "there must be a reach for each query"
        );

        // Where there are too few heads for the threads, queries are shared out too.
        let parts =
            (2 * rayon::current_num_threads()).div_ceil(self.batch * self.heads).min(queries.div_ceil(4 * MAX_ROWS));
        let bands = Split { total: self.batch * queries, parts: self.batch * parts };
        let cuts = (0..=bands.parts).map(|band| bands.start(band));
        let mut out = Buffer::take(self.query.len());
        strips(&mut out, self.width(), cuts, self.head_width).for_each(|strip| {
            Scratch::with(|scratch| {
                dispatch!(isa, format, |simd, E| simd.vectorize(
                    #[inline(always)]
                    || self.head::<_, E>(simd, strip, scratch)
                ));
            });
        });
        out
    }

    fn width(&self) -> usize {
        self.heads * self.head_width
    }

    fn lengths(&self) -> (usize, usize) {
        let keys = match self.source {
            Source::Plain(key, _) => key.len() / (self.batch * self.key_width()),
            Source::Cached(cache) => cache.length,
        };
        (self.query.len() / (self.batch * self.width()), keys)
    }

    fn key_width(&self) -> usize {
        self.key_heads * self.head_width
    }

    /// Zero for each key that is kept, and −∞ for the others and past the end.
    fn fill_key_bias(&self, sequence: usize, key_bias: &mut [f32]) {
        let (_, keys) = self.lengths();
        for (key, bias) in key_bias.iter_mut().enumerate() {
            let is_seen = key < keys && self.keep.is_none_or(|keep| keep[sequence * keys + key]);
            *bias = if is_seen { 0.0 } else { f32::NEG_INFINITY };
        }
    }

    /// The reach of some queries, and how many leading keys they see between them.
    #[inline(always)]
    fn reach_of(&self, first: usize, rows: usize) -> (Option<&[usize]>, usize) {
        let (reach, (_, keys)) = (self.reach.map(|reach| &reach[first..][..rows]), self.lengths());
        (reach, reach.map_or(keys, |reach| reach.iter().fold(0, |most, &reach| reach.max(most)).min(keys)))
    }

    /// Lays out one head of keys and values in `keys` and `values`, unless a cache has them so.
    #[inline(always)]
    fn panels<'a, S: Simd, E: Encoding>(
        &'a self,
        simd: S,
        [sequence, head]: [usize; 2],
        keys: &'a mut [f32],
        values: &'a mut [f32],
    ) -> Panels<'a> {
        let ((_, count), stride) = (self.lengths(), self.key_width());
        let [key, value] = match self.source {
            Source::Cached(cache) => return cache.head::<S, E>(sequence, head),
            Source::Plain(key, value) => [key, value].map(|all| Rows {
                values: &all[sequence * count * stride + head * self.head_width..],
                count,
                width: self.head_width,
                stride,
            }),
        };
        pack::panels_from_columns::<S, E>(simd, key, keys);
        pack::panels_from_rows::<S, E>(simd, value, values);
        Panels { keys, values, value_words: E::words::<S>(count) }
    }

    /// One head, for some queries of one sequence.
    #[inline(always)]
    fn head<S: Simd, E: Encoding>(&self, simd: S, mut strip: Strip, scratch: &mut Scratch) {
        let (panel, (queries, keys)) = (2 * S::LANES, self.lengths());
        let (band, column) = (strip.rows(), strip.columns().start);
        let sequence = band.start / queries;
        let query = &self.query[band.start * self.width() + column..];
        let query = Rows { values: query, count: band.len(), width: self.head_width, stride: self.width() };

        let (padded_keys, padded_width) = (keys.next_multiple_of(panel), self.head_width.next_multiple_of(panel));
        let (head_words, key_words) = (E::words::<S>(self.head_width), E::words::<S>(keys));
        let [key_room, value_room] = match self.source {
            Source::Plain(..) => panel_lengths::<S, E>(keys, self.head_width),
            Source::Cached(_) => [0; 2],
        };
        let [key_panels, value_panels, key_bias, query_tile, scores, weights, sums] = scratch.carve([
            key_room,
            value_room,
            padded_keys,
            MAX_ROWS * head_words,
            MAX_ROWS * padded_keys,
            MAX_ROWS * key_words,
            MAX_ROWS * padded_width,
        ]);
        let head = strip.number() / (self.heads / self.key_heads);
        let panels = self.panels::<S, E>(simd, [sequence, head], key_panels, value_panels);
        self.fill_key_bias(sequence, key_bias);

        let scale = LOG2_E / (self.head_width as f32).sqrt();
        let tiles = Split::at_most(E::tile_rows::<S>(), band.len());
        for tile in 0..tiles.parts {
            let (first, rows) = (band.start + tiles.start(tile), tiles.range(tile).len());
            let (reach, seen) = self.reach_of(first, rows);
            let span = E::words::<S>(seen) * E::PER_WORD;

            let left = &mut query_tile[..pack::tile_length::<S, E>(self.head_width)];
            pack::tile::<S, E>(simd, query.slice(tiles.start(tile), rows), left);
            multiply::<S, E>(
                simd,
                rows,
                left,
                &panels.keys[..seen.next_multiple_of(panel) * head_words],
                head_words,
                scores,
                padded_keys,
            );

            let mut totals = [0.0; MAX_ROWS];
            for (row, scores) in scores.chunks_exact_mut(padded_keys).take(rows).enumerate() {
                if let Some(reach) = reach {
                    scores[reach[row].min(span)..span].fill(f32::NEG_INFINITY);
                }
                totals[row] =
                    exponentiate::<S, E>(simd, &mut scores[..span], key_bias, scale, &mut weights[row * S::LANES..]);
            }

            multiply::<S, E>(
                simd,
                rows,
                &weights[..pack::tile_length::<S, E>(seen)],
                panels.values,
                panels.value_words,
                sums,
                padded_width,
            );
            for (row, sums) in sums.chunks_exact(padded_width).take(rows).enumerate() {
                let inverse = simd.splat(if totals[row] == 0.0 { 0.0 } else { totals[row].recip() });
                for (sums, out) in sums.chunks_exact(S::LANES).zip(strip.row(first + row).chunks_mut(S::LANES)) {
                    simd.store(simd.mul(simd.load(sums), inverse), out);
                }
            }
        }
    }
}

/// One tile times each of `panels`, which are `words` deep.
#[inline(always)]
fn multiply<S: Simd, E: Encoding>(
    simd: S,
    rows: usize,
    left: &[f32],
    panels: &[f32],
    words: usize,
    out: &mut [f32],
    stride: usize,
) {
    for (index, right) in panels.chunks_exact(2 * S::LANES * words).enumerate() {
        let sums = &mut out[index * 2 * S::LANES..];
        Product { rows, left, right, sums, stride, resume: false, upcoming: &[] }.run::<S, E>(simd);
    }
}

/// Scales the scores and adds their bias, and gives the highest in every lane.
#[inline(always)]
fn scale_to_peak<S: Simd>(simd: S, scores: &mut [f32], bias: &[f32], scale: f32) -> S::Vector {
    // Starting from a finite peak keeps a wholly hidden row at zero, where −∞ would give NaN.
    let mut peak = simd.splat(f32::MIN);
    for (scores, bias) in scores.chunks_exact_mut(S::LANES).zip(bias.chunks_exact(S::LANES)) {
        let scaled = simd.mul_add(simd.load(scores), simd.splat(scale), simd.load(bias));
        simd.store(scaled, scores);
        peak = simd.max(peak, scaled);
    }
    simd.splat(simd.max_lane(peak))
}

/// Softmax without its division: writes one row of a tile, and gives the row's total.
#[inline(always)]
fn exponentiate<S: Simd, E: Encoding>(
    simd: S,
    scores: &mut [f32],
    bias: &[f32],
    scale: f32,
    tile_row: &mut [f32],
) -> f32 {
    let peak = scale_to_peak(simd, scores, bias, scale);
    let mut total = simd.splat(0.0);
    for (chunk, scores) in scores.chunks_exact(E::chunk::<S>()).enumerate() {
        let mut weights = [total; 2];
        for (weight, scores) in weights.iter_mut().zip(scores.chunks_exact(S::LANES)) {
            *weight = exp2(simd, simd.sub(simd.load(scores), peak));
            total = simd.add(total, *weight);
        }
        simd.store(E::join(simd, weights), &mut tile_row[chunk * E::tile_rows::<S>() * S::LANES..][..S::LANES]);
    }
    simd.sum_lanes(total)
}
