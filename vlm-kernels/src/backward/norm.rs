use rayon::prelude::*;

use super::sums::{task_length, total};
use crate::isa::dispatch;
use crate::norm::mean_and_scale;
use crate::simd::Simd;
use crate::{Buffer, Isa};

/// The gradients of the input and of the gain, for [`layer_norm`](crate::layer_norm) if `centres`, and else for [`rms_norm`](crate::rms_norm).
///
/// # Panics
///
/// If `x` and the output's `gradient` are not equal whole rows of the gain's length.
pub fn norm_gradients(
    isa: Isa,
    x: &[f32],
    gain: &[f32],
    centres: bool,
    epsilon: f32,
    gradient: &[f32],
) -> (Buffer, Vec<f32>) {
    let (width, task) = (gain.len(), task_length(gain.len()));
    assert!(x.len() == gradient.len() && x.len().is_multiple_of(width), "the gradient must fit the input");
    let mut out = Buffer::take(x.len());
    let tasks = (out.par_chunks_mut(task), x.par_chunks(task), gradient.par_chunks(task)).into_par_iter();
    let parts = tasks.map(|(out, x, gradient)| {
        let mut of_gain = vec![0.0; width];
        dispatch!(isa, |simd| simd.vectorize(
            #[inline(always)]
            || for ((out, x), gradient) in out.chunks_mut(width).zip(x.chunks(width)).zip(gradient.chunks(width)) {
                one_row(simd, [x, gain, gradient], centres, epsilon, out, &mut of_gain);
            }
        ));
        of_gain
    });
    let of_gain = total(&parts.collect::<Vec<_>>(), width);
    (out, of_gain)
}

/// With `u` the normalised row and `g` its gradient, the input's is `scale·(g − mean(g) − u·mean(g·u))`.
#[inline(always)]
fn one_row<S: Simd>(
    simd: S,
    [x, gain, gradient]: [&[f32]; 3],
    centres: bool,
    epsilon: f32,
    out: &mut [f32],
    of_gain: &mut [f32],
) {
    let (mean, scale) = mean_and_scale(simd, x, centres, epsilon);
    let (mean, scale, count) = (simd.splat(mean), simd.splat(scale), x.len() as f32);
    let [mut sum, mut along] = [simd.splat(0.0); 2];
    for at in (0..x.len()).step_by(S::LANES) {
        let (unit, gradient) = (simd.mul(simd.sub(simd.load(&x[at..]), mean), scale), simd.load(&gradient[at..]));
        simd.store(simd.mul_add(gradient, unit, simd.load(&of_gain[at..])), &mut of_gain[at..]);
        let gradient = simd.mul(gradient, simd.load(&gain[at..]));
        (sum, along) = (simd.add(sum, gradient), simd.mul_add(gradient, unit, along));
    }
    let shift = simd.splat(if centres { -simd.sum_lanes(sum) / count } else { 0.0 });
    let along = simd.splat(-simd.sum_lanes(along) / count);
    for at in (0..x.len()).step_by(S::LANES) {
        let unit = simd.mul(simd.sub(simd.load(&x[at..]), mean), scale);
        let gradient = simd.mul_add(simd.load(&gradient[at..]), simd.load(&gain[at..]), shift);
        simd.store(simd.mul(simd.mul_add(unit, along, gradient), scale), &mut out[at..]);
    }
}
