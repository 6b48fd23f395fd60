//! From a tile's sums, two vectors to a row, to the result.

use std::ops::Range;

use crate::Activation;
use crate::format::Encoding;
use crate::pack::{self, Rows};
use crate::simd::Simd;
use crate::strips::Strip;
use crate::tile::LINE;

/// What follows a product, in the order of the fields.
#[derive(Debug, Clone, Copy, Default)]
pub struct Epilogue<'a> {
    /// Multiplies every row, `[outputs]`.
    pub gain: Option<&'a [f32]>,
    /// Added to every row, `[outputs]`.
    pub bias: Option<&'a [f32]>,
    /// Applied after the bias.
    pub activation: Option<Activation>,
    /// Multiplies what the activation gives, `[rows, outputs]`, as a gate does.
    pub factor: Option<&'a [f32]>,
    /// Multiplies by this function's derivative at each of these values, `[rows, outputs]`.
    pub slope: Option<(Activation, &'a [f32])>,
    /// Added next, `[rows, outputs]`.
    pub residual: Option<&'a [f32]>,
    /// Applied to the sum.
    pub closing: Option<Activation>,
}

impl<'a> Epilogue<'a> {
    #[inline(always)]
    fn matrices(&self) -> [Option<&'a [f32]>; 3] {
        [self.factor, self.slope.map(|(_, inputs)| inputs), self.residual]
    }

    pub(crate) fn fits(&self, rows: usize, outputs: usize) -> bool {
        [self.gain, self.bias].iter().flatten().all(|values| values.len() == outputs)
            && self.matrices().iter().flatten().all(|values| values.len() == rows * outputs)
    }

    pub(crate) fn skip_rows(self, rows: usize, outputs: usize) -> Self {
        let [factor, inputs, residual] = self.matrices().map(|values| values.map(|values| &values[rows * outputs..]));
        Self { factor, slope: self.slope.map(|(activation, _)| activation).zip(inputs), residual, ..self }
    }

    #[inline(always)]
    pub(crate) fn prefetch<S: Simd>(&self, simd: S, rows: Range<usize>, columns: Range<usize>, outputs: usize) {
        for values in self.matrices().into_iter().flatten() {
            for row in rows.clone() {
                prefetch(simd, &values[row * outputs..][columns.clone()]);
            }
        }
    }

    /// Works in place on the sums for the given part of a result that is `outputs` wide.
    #[inline(always)]
    pub(crate) fn apply<S: Simd>(
        &self,
        simd: S,
        sums: &mut [f32],
        rows: Range<usize>,
        columns: Range<usize>,
        outputs: usize,
    ) {
        if let Some(gain) = self.gain {
            for sums in sums.chunks_exact_mut(2 * S::LANES) {
                combine::<S, true>(simd, sums, &gain[columns.clone()]);
            }
        }
        if let Some(bias) = self.bias {
            for sums in sums.chunks_exact_mut(2 * S::LANES) {
                combine::<S, false>(simd, sums, &bias[columns.clone()]);
            }
        }
        if let Some(activation) = self.activation {
            activation.apply(simd, sums);
        }
        if let Some(factor) = self.factor {
            for (row, sums) in rows.clone().zip(sums.chunks_exact_mut(2 * S::LANES)) {
                combine::<S, true>(simd, sums, &factor[row * outputs..][columns.clone()]);
            }
        }
        if let Some((activation, inputs)) = self.slope {
            for (row, sums) in rows.clone().zip(sums.chunks_exact_mut(2 * S::LANES)) {
                activation.times_slope(simd, &inputs[row * outputs..][columns.clone()], sums);
            }
        }
        if let Some(residual) = self.residual {
            for (row, sums) in rows.zip(sums.chunks_exact_mut(2 * S::LANES)) {
                combine::<S, false>(simd, sums, &residual[row * outputs..][columns.clone()]);
            }
        }
        if let Some(closing) = self.closing {
            closing.apply(simd, sums);
        }
    }
}

/// The layout of a product's result.
pub(crate) trait Sink {
    /// Fetches the lines that [`write`](Self::write) will store to, so that it does not wait for them.
    fn prefetch<S: Simd>(simd: S, strip: &mut Strip, tile: usize, rows: Range<usize>);

    fn write<S: Simd, E: Encoding>(simd: S, strip: &mut Strip, tile: usize, rows: Range<usize>, sums: &[f32]);
}

/// Row-major f32.
pub(crate) struct Plain;

impl Sink for Plain {
    #[inline(always)]
    fn prefetch<S: Simd>(simd: S, strip: &mut Strip, _: usize, rows: Range<usize>) {
        for row in rows {
            prefetch(simd, strip.row(row));
        }
    }

    #[inline(always)]
    fn write<S: Simd, E: Encoding>(simd: S, strip: &mut Strip, _: usize, rows: Range<usize>, sums: &[f32]) {
        for (row, sums) in rows.zip(sums.chunks_exact(2 * S::LANES)) {
            let out = strip.row(row);
            let (first, second) = out.split_at_mut(S::LANES.min(out.len()));
            simd.store(simd.load(sums), first);
            simd.store(simd.load(&sums[S::LANES..]), second);
        }
    }
}

/// The tiles of a further product's left operand. Sums past the last column are zero, as its padding must be.
pub(crate) struct Repacked;

impl Sink for Repacked {
    #[inline(always)]
    fn prefetch<S: Simd>(simd: S, strip: &mut Strip, tile: usize, _: Range<usize>) {
        prefetch(simd, strip.row(tile));
    }

    #[inline(always)]
    fn write<S: Simd, E: Encoding>(simd: S, strip: &mut Strip, tile: usize, _: Range<usize>, sums: &[f32]) {
        pack::tile::<S, E>(simd, Rows::contiguous(sums, 2 * S::LANES), strip.row(tile));
    }
}

#[inline(always)]
fn prefetch<S: Simd>(simd: S, values: &[f32]) {
    for line in values.chunks(LINE) {
        simd.prefetch(&line[0]);
    }
}

/// Adds `values` to `sums`, or multiplies by them. They may be shorter than the two vectors of `sums`.
#[inline(always)]
fn combine<S: Simd, const MULTIPLIES: bool>(simd: S, sums: &mut [f32], values: &[f32]) {
    for at in [0, S::LANES] {
        let (sum, value) = (simd.load(&sums[at..]), simd.load(&values[at.min(values.len())..]));
        simd.store(if MULTIPLIES { simd.mul(sum, value) } else { simd.add(sum, value) }, &mut sums[at..]);
    }
}
