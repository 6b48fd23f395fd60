use rayon::prelude::*;

use crate::format::Encoding;
use crate::isa::dispatch;
use crate::pack::{self, Rows};
use crate::simd::{MAX_LANES, Simd};
use crate::strips::{Strip, for_each_strip};
use crate::tile::{LINE, Product, Split};
use crate::{Activation, Buffer, PackedMatrix};

/// The most rows that pass over a panel while it is in the cache.
const BAND_ROWS: usize = 256;
/// The most words that are summed in one pass, so that this part of a panel stays in the cache.
const PASS_WORDS: usize = 768;

/// What follows a product, in the order of the fields.
#[derive(Debug, Clone, Copy, Default)]
pub struct Epilogue<'a> {
    /// Added to every row, `[outputs]`.
    pub bias: Option<&'a [f32]>,
    /// Applied after the bias.
    pub activation: Option<Activation>,
    /// Added last, `[rows, outputs]`.
    pub residual: Option<&'a [f32]>,
}

/// `x·weightᵀ` and its epilogue: `[rows, inputs]` to `[rows, outputs]`, both row-major.
///
/// # Panics
///
/// If a slice's length does not fit the weight.
pub fn linear(x: &[f32], weight: &PackedMatrix, epilogue: Epilogue) -> Buffer {
    assert!(x.len().is_multiple_of(weight.inputs), "the input must make whole rows");
    let x = Rows::contiguous(x, weight.inputs);
    let mut out = Buffer::take(x.count * weight.outputs);
    assert!(epilogue.bias.is_none_or(|bias| bias.len() == weight.outputs), "the bias must fit the outputs");
    assert!(epilogue.residual.is_none_or(|residual| residual.len() == out.len()), "the residual must fit the result");
    if x.count > 0 {
        dispatch!(weight.isa, weight.format, |simd, E| run::<_, E>(simd, x, weight, epilogue, &mut out));
    }
    out
}

fn run<S: Simd, E: Encoding>(simd: S, x: Rows, weight: &PackedMatrix, epilogue: Epilogue, out: &mut [f32]) {
    let (tiles, words) = (Split::at_most(E::tile_rows::<S>(), x.count), E::words::<S>(x.width));
    let mut left = Buffer::take(x.count * words);
    let mut rest = &mut left[..];
    let pieces: Vec<_> = (0..tiles.parts).map(|tile| rest.split_off_mut(..tiles.range(tile).len() * words)).collect();
    pieces.into_par_iter().enumerate().for_each(|(tile, out)| {
        let rows = x.slice(tiles.start(tile), tiles.range(tile).len());
        simd.vectorize(
            #[inline(always)]
            || pack::tile::<S, E>(simd, rows, out.expect("the tiles share out the rows")),
        );
    });

    let bands = Split::at_most(BAND_ROWS / E::tile_rows::<S>(), tiles.parts);
    let cuts: Vec<usize> = (0..=bands.parts).map(|band| tiles.start(bands.start(band))).collect();
    let job = Job { left: &left, tiles, bands, words, weight, epilogue };
    for_each_strip(out, weight.outputs, &cuts, 2 * S::LANES, |strip| {
        simd.vectorize(
            #[inline(always)]
            || job.fill::<S, E>(simd, strip),
        );
    });
}

struct Job<'a> {
    left: &'a [f32],
    /// Of the rows.
    tiles: Split,
    /// Of the tiles.
    bands: Split,
    words: usize,
    weight: &'a PackedMatrix,
    epilogue: Epilogue<'a>,
}

#[repr(align(64))]
struct Sums([f32; BAND_ROWS * 2 * MAX_LANES]);

impl Job<'_> {
    /// One band times one panel.
    #[inline(always)]
    fn fill<S: Simd, E: Encoding>(&self, simd: S, mut strip: Strip) {
        let (width, panels) = (2 * S::LANES, &*self.weight.panels);
        let (tiles, passes) =
            (self.bands.range(strip.band()), Split::at_most(PASS_WORDS / S::LANES, self.words / S::LANES));
        let mut sums = Sums([0.0; _]);
        for pass in 0..passes.parts {
            let (first, words) = (passes.start(pass) * S::LANES, passes.range(pass).len() * S::LANES);
            let (right, following) =
                panels[strip.columns().start * self.words + first * width..].split_at(words * width);
            // Weights come from main memory, so each tile fetches its share of those that are needed next.
            let following = &following[..right.len().min(following.len())];
            let mut shares = following.chunks(right.len().div_ceil(tiles.len()).next_multiple_of(LINE));
            for tile in tiles.clone() {
                let rows = self.tiles.range(tile);
                let left = &self.left[rows.start * self.words + first * rows.len()..][..words * rows.len()];
                let sums = &mut sums.0[(rows.start - strip.rows().start) * width..][..rows.len() * width];
                let upcoming = shares.next().unwrap_or_default();
                Product { rows: rows.len(), left, right, sums, stride: width, resume: pass > 0, upcoming }
                    .run::<S, E>(simd);
                if pass + 1 == passes.parts {
                    self.finish(simd, sums, rows.start, &mut strip);
                }
            }
        }
    }

    /// Takes a tile's sums through the epilogue to the result.
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, sums: &mut [f32], first_row: usize, strip: &mut Strip) {
        let (lanes, columns) = (S::LANES, strip.columns());
        if let Some(bias) = self.epilogue.bias {
            let bias = load_pair(simd, &bias[columns.clone()]);
            for sums in sums.chunks_exact_mut(2 * lanes) {
                store_pair(simd, add_pair(simd, load_pair(simd, sums), bias), sums);
            }
        }
        if let Some(activation) = self.epilogue.activation {
            activation.apply(simd, sums);
        }
        for (row, sums) in (first_row..).zip(sums.chunks_exact(2 * lanes)) {
            let mut values = load_pair(simd, sums);
            if let Some(residual) = self.epilogue.residual {
                values =
                    add_pair(simd, values, load_pair(simd, &residual[row * self.weight.outputs..][columns.clone()]));
            }
            store_pair(simd, values, strip.row(row));
        }
    }
}

#[inline(always)]
fn load_pair<S: Simd>(simd: S, values: &[f32]) -> [S::Vector; 2] {
    [simd.load(values), simd.load(&values[S::LANES.min(values.len())..])]
}

#[inline(always)]
fn add_pair<S: Simd>(simd: S, a: [S::Vector; 2], b: [S::Vector; 2]) -> [S::Vector; 2] {
    [simd.add(a[0], b[0]), simd.add(a[1], b[1])]
}

#[inline(always)]
fn store_pair<S: Simd>(simd: S, values: [S::Vector; 2], out: &mut [f32]) {
    let (first, second) = out.split_at_mut(S::LANES.min(out.len()));
    simd.store(values[0], first);
    simd.store(values[1], second);
}
