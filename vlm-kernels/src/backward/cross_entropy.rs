use std::f32::consts::LOG2_E;

use rayon::prelude::*;

use crate::activation::exp2;
use crate::isa::dispatch;
use crate::simd::Simd;
use crate::{Buffer, Isa};

/// `−ln p(label)` for each row of `[items, classes]`, and its derivative by each logit.
/// `smoothing` spreads that share of the target over all classes.
///
/// # Panics
///
/// If `logits` is not a whole row for each label, or a label is not one of the classes.
pub fn cross_entropy(isa: Isa, logits: &[f32], labels: &[usize], smoothing: f32) -> (Vec<f32>, Buffer) {
    assert!(logits.len().is_multiple_of(labels.len()), "there must be a row for each label");
    let (classes, mut slopes) = (logits.len() / labels.len(), Buffer::take(logits.len()));
    let rows = (slopes.par_chunks_mut(classes), logits.par_chunks(classes), labels).into_par_iter();
    let losses = rows.with_min_len(4096 / classes).map(|(slopes, logits, &label)| {
        dispatch!(isa, |simd| simd.vectorize(
            #[inline(always)]
            || one_row(simd, logits, label, smoothing, slopes)
        ))
    });
    (losses.collect(), slopes)
}

#[inline(always)]
fn one_row<S: Simd>(simd: S, logits: &[f32], label: usize, smoothing: f32, slopes: &mut [f32]) -> f32 {
    let peak = logits.iter().copied().fold(f32::MIN, f32::max);
    let mut total = simd.splat(0.0);
    for (logits, out) in logits.chunks(S::LANES).zip(slopes.chunks_mut(S::LANES)) {
        simd.store(exp2(simd, simd.mul(simd.sub(simd.load(logits), simd.splat(peak)), simd.splat(LOG2_E))), out);
        // Loading it back leaves out the lanes past the end.
        total = simd.add(total, simd.load(out));
    }
    let (total, even) = (simd.sum_lanes(total), smoothing / logits.len() as f32);
    let inverse = total.recip();
    slopes.iter_mut().for_each(|slope| *slope = *slope * inverse - even);
    slopes[label] -= 1.0 - smoothing;
    let spread = if smoothing > 0.0 { even * logits.iter().map(|logit| peak - logit).sum::<f32>() } else { 0.0 };
    total.ln() + (1.0 - smoothing) * (peak - logits[label]) + spread
}
