use rayon::prelude::*;

use crate::isa::dispatch;
use crate::simd::Simd;
use crate::{Buffer, Isa};

/// Fewer values than this are not worth handing to another thread.
const VALUES_PER_TASK: usize = 1 << 13;

/// Brings each row of `x` to zero mean and unit variance, then scales it by `gain` and adds `bias`.
///
/// # Panics
///
/// If `gain` is empty, `bias` has another length, or `x` does not make whole rows of that length.
pub fn layer_norm(isa: Isa, x: &[f32], gain: &[f32], bias: &[f32], epsilon: f32) -> Buffer {
    norm(isa, x, gain, Some(bias), epsilon)
}

/// Divides each row of `x` by its root mean square, then scales it by `gain`.
///
/// # Panics
///
/// If `gain` is empty, or `x` does not make whole rows of that length.
pub fn rms_norm(isa: Isa, x: &[f32], gain: &[f32], epsilon: f32) -> Buffer {
    norm(isa, x, gain, None, epsilon)
}

/// Rows are centred only if there is a bias.
fn norm(isa: Isa, x: &[f32], gain: &[f32], bias: Option<&[f32]>, epsilon: f32) -> Buffer {
    let width = gain.len();
    assert!(
        width > 0 && bias.is_none_or(|bias| bias.len() == width) && x.len().is_multiple_of(width),
        "the input must make whole rows"
    );
    let mut out = Buffer::take(x.len());
    let task = VALUES_PER_TASK.next_multiple_of(width);
    out.par_chunks_mut(task).zip(x.par_chunks(task)).for_each(|(out, x)| {
        dispatch!(isa, |simd| simd.vectorize(
            #[inline(always)]
            || for (out, row) in out.chunks_exact_mut(width).zip(x.chunks_exact(width)) {
                normalise(simd, row, gain, bias, epsilon, out);
            }
        ));
    });
    out
}

#[inline(always)]
fn normalise<S: Simd>(simd: S, row: &[f32], gain: &[f32], bias: Option<&[f32]>, epsilon: f32, out: &mut [f32]) {
    let (mean, scale) = mean_and_scale(simd, row, bias.is_some(), epsilon);
    let (mean, scale) = (simd.splat(mean), simd.splat(scale));
    for at in (0..row.len()).step_by(S::LANES) {
        let unit = simd.mul(simd.sub(simd.load(&row[at..]), mean), scale);
        let shift = if let Some(bias) = bias { simd.load(&bias[at..]) } else { simd.splat(0.0) };
        simd.store(simd.mul_add(unit, simd.load(&gain[at..]), shift), &mut out[at..]);
    }
}

/// What is taken from a row, and what it is then multiplied by.
#[inline(always)]
pub(crate) fn mean_and_scale<S: Simd>(simd: S, row: &[f32], centres: bool, epsilon: f32) -> (f32, f32) {
    let count = row.len() as f32;
    let mean = if centres { power_sum::<S, false>(simd, row, 0.0) / count } else { 0.0 };
    // A second pass, since the mean of squares less the squared mean cancels badly where the mean is large.
    let variance = power_sum::<S, true>(simd, row, mean) / count;
    (mean, (variance + epsilon).sqrt().recip())
}

/// The sum of the values' distances from `centre`, or of their squares.
#[inline(always)]
fn power_sum<S: Simd, const SQUARE: bool>(simd: S, values: &[f32], centre: f32) -> f32 {
    // Several sums at once, so that no addition waits for the one before it.
    let mut sums = [simd.splat(0.0); 4];
    let groups = values.chunks_exact(sums.len() * S::LANES);
    let rest: f32 = groups.remainder().iter().map(|value| (value - centre).powi(1 + i32::from(SQUARE))).sum();
    for group in groups {
        for (sum, values) in sums.iter_mut().zip(group.chunks_exact(S::LANES)) {
            let distance = simd.sub(simd.load(values), simd.splat(centre));
            *sum = if SQUARE { simd.mul_add(distance, distance, *sum) } else { simd.add(distance, *sum) };
        }
    }
    simd.sum_lanes(simd.add(simd.add(sums[0], sums[1]), simd.add(sums[2], sums[3]))) + rest
}
