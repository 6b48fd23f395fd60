use rayon::prelude::*;

use crate::epilogue::{Epilogue, Plain, Repacked, Sink};
use crate::format::{Bf16, Encoding};
use crate::isa::dispatch;
use crate::left::Left;
use crate::pack;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::strips::{Strip, strips};
use crate::tile::{LINE, Product, Split};
use crate::{Buffer, Format, PackedMatrix, Patches, Window};

/// The most rows that pass over a panel while it is in the cache.
const BAND_ROWS: usize = 256;
/// The most words that are summed in one pass, so that this part of a panel stays close to the core.
const PASS_WORDS: usize = 384;

/// `x·weightᵀ` and its epilogue: `[rows, inputs]` to `[rows, outputs]`, both row-major.
///
/// # Panics
///
/// If a slice's length does not fit the weight.
pub fn linear(x: &[f32], weight: &PackedMatrix, epilogue: Epilogue) -> Buffer {
    linear_chain(x, &[(weight, epilogue)])
}

/// One [`linear`] after another. What passes between them is written straight in the next one's layout.
///
/// # Panics
///
/// If there is no layer, a length does not fit, or the weights differ in instruction set or format.
pub fn linear_chain(x: &[f32], layers: &[(&PackedMatrix, Epilogue)]) -> Buffer {
    let inputs = layers[0].0.inputs;
    convolve(Patches::new(x, [1, 1, x.len() / inputs, inputs], Window::POINT), layers)
}

/// [`linear_chain`] with one row for each patch, so that the first layer is a convolution.
///
/// # Panics
///
/// As [`linear_chain`].
pub fn convolve(x: Patches, layers: &[(&PackedMatrix, Epilogue)]) -> Buffer {
    multiply(Left::Patches(x), layers)
}

pub(crate) fn multiply(x: Left, layers: &[(&PackedMatrix, Epilogue)]) -> Buffer {
    let ((first, _), [rows, mut width]) = (layers[0], x.dims());
    for (weight, epilogue) in layers {
        assert!(
            (weight.isa, weight.format, weight.inputs) == (first.isa, first.format, width),
            "the weights must fit together"
        );
        width = weight.outputs;
        assert!(epilogue.fits(rows, width), "the epilogue must fit the result");
    }
    // A band goes through every layer while it is in the cache.
    let band = rows.div_ceil(rows.div_ceil(BAND_ROWS).max(1)).max(1);
    let mut out = Buffer::take(rows * width);
    out.par_chunks_mut(band * width).enumerate().for_each(|(index, out)| {
        dispatch!(first.isa, first.format, |simd, E| run_band::<_, E>(simd, x, index * band, layers, out));
    });
    out
}

/// Fills `out` with the rows of the result from `first_row` on.
fn run_band<S: Simd, E: Encoding>(
    simd: S,
    x: Left,
    first_row: usize,
    layers: &[(&PackedMatrix, Epilogue)],
    out: &mut [f32],
) {
    let (&(last, last_epilogue), earlier) = layers.split_last().expect("there is a layer");
    let tiles = Split::at_most(E::tile_rows::<S>(), out.len() / last.outputs);
    let tile_length = pack::tile_length::<S, E>;

    let mut left = x.pack::<S, E>(simd, first_row, tiles);

    for &(weight, epilogue) in earlier {
        // Each tile is one row of this matrix.
        let width = tile_length(weight.outputs);
        let mut next = Buffer::take(tiles.parts * width);
        let job = Job { left: &left, tiles, weight, epilogue: epilogue.skip_rows(first_row, weight.outputs) };
        strips(&mut next, width, [0, tiles.parts].into_iter(), tile_length(2 * S::LANES))
            .for_each(|strip| job.run::<S, E, Repacked>(simd, strip));
        left = next;
    }

    let job = Job { left: &left, tiles, weight: last, epilogue: last_epilogue.skip_rows(first_row, last.outputs) };
    let cuts = [0, tiles.total].into_iter();
    strips(out, last.outputs, cuts, 2 * S::LANES).for_each(|strip| job.run::<S, E, Plain>(simd, strip));
}

/// One band's product. Each strip of its result is all its tiles times one panel.
struct Job<'a> {
    left: &'a [f32],
    /// Of the rows.
    tiles: Split,
    weight: &'a PackedMatrix,
    epilogue: Epilogue<'a>,
}

impl Job<'_> {
    fn run<S: Simd, E: Encoding, Out: Sink>(&self, simd: S, strip: Strip) {
        Scratch::with(|scratch| {
            simd.vectorize(
                #[inline(always)]
                || match self.weight.storage {
                    Format::F32 if E::PER_WORD == 1 => self.fill::<S, E, E, Out>(simd, strip, scratch),
                    _ => self.fill::<S, E, Bf16, Out>(simd, strip, scratch),
                },
            )
        });
    }

    /// The weight is stored as `W`.
    #[inline(always)]
    fn fill<S: Simd, E: Encoding, W: Encoding, Out: Sink>(&self, simd: S, mut strip: Strip, scratch: &mut Scratch) {
        let (width, height, depth) = (2 * S::LANES, E::tile_rows::<S>(), E::words::<S>(self.weight.inputs));
        let (panel, outputs) = (strip.number(), self.weight.outputs);
        let (tiles, columns) = (0..self.tiles.parts, panel * width..outputs.min((panel + 1) * width));
        let passes = Split::at_most(PASS_WORDS / S::LANES, depth / S::LANES);
        let (stored, parts) =
            (&self.weight.panels[panel * W::words::<S>(self.weight.inputs) * width..], W::PER_WORD / E::PER_WORD);
        let [sums, widened] = scratch.carve([tiles.len() * height * width, PASS_WORDS * width]);
        let streams = tiles.len() == 1;
        for pass in 0..passes.parts {
            let (first, words) = (passes.start(pass) * S::LANES, passes.range(pass).len() * S::LANES);
            let (right, following) = stored[first / parts * width..].split_at(words / parts * width);
            // Weights come from main memory, so each tile fetches its share of those that are needed next.
            let following = &following[..if streams { 0 } else { right.len().min(following.len()) }];
            let mut shares = following.chunks(right.len().div_ceil(tiles.len()).next_multiple_of(LINE));
            // Tall tiles have no register to spare for widening.
            let right = if parts > 1 && !streams { pack::widen::<S, W>(simd, right, widened) } else { right };
            let is_last = pass + 1 == passes.parts;
            for (tile, sums) in tiles.clone().zip(sums.chunks_exact_mut(height * width)) {
                let rows = self.tiles.range(tile);
                if is_last {
                    self.epilogue.prefetch(simd, rows.clone(), columns.clone(), outputs);
                    Out::prefetch(simd, &mut strip, tile, rows.clone());
                }
                let (left, sums) =
                    (&self.left[(tile * depth + first) * height..][..words * height], &mut sums[..rows.len() * width]);
                let upcoming = shares.next().unwrap_or_default();
                let mut product =
                    Product { rows: rows.len(), left, right, sums, stride: width, resume: pass > 0, upcoming };
                if streams {
                    product.stream::<S, E, W>(simd)
                } else {
                    product.run::<S, E>(simd)
                }
                if is_last {
                    self.epilogue.apply(simd, sums, rows.clone(), columns.clone(), outputs);
                    Out::write::<S, E>(simd, &mut strip, tile, rows, sums);
                }
            }
        }
    }
}
