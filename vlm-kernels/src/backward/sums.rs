use rayon::prelude::*;

use crate::isa::dispatch;
use crate::simd::Simd;
use crate::{Isa, inner_products};

/// Tasks have a fixed size, so that sums do not depend on the number of threads.
const VALUES_PER_TASK: usize = 1 << 16;

/// The values in a task over rows of `width`.
pub(super) fn task_length(width: usize) -> usize {
    (VALUES_PER_TASK / width).max(32) * width
}

/// The sum of `parts`, which are `width` long, in their order.
pub(super) fn total(parts: &[Vec<f32>], width: usize) -> Vec<f32> {
    add_rows(parts.iter().map(Vec::as_slice), width)
}

#[inline(always)]
fn add_rows<'a>(rows: impl Iterator<Item = &'a [f32]>, width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    for row in rows {
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    }
    sums
}

/// The sum of the rows of `[rows, width]`: a bias's gradient.
pub fn column_sums(isa: Isa, values: &[f32], width: usize) -> Vec<f32> {
    let part = |rows: &[f32]| {
        dispatch!(isa, |simd| simd.vectorize(
            #[inline(always)]
            || add_rows(rows.chunks_exact(width), width)
        ))
    };
    total(&values.par_chunks(task_length(width)).map(part).collect::<Vec<_>>(), width)
}

/// The square of a vector's length.
pub fn sum_of_squares(isa: Isa, values: &[f32]) -> f32 {
    let parts: Vec<f32> = values.par_chunks(VALUES_PER_TASK).map(|part| inner_products(isa, part, part)[0]).collect();
    parts.iter().sum()
}
