use crate::Isa;
use crate::isa::dispatch;
use crate::simd::Simd;
use crate::tile::{LINE, WORDS_AHEAD};

/// Each row's inner product with `query`, on the calling thread.
///
/// # Panics
///
/// If `query` is empty, or `rows` is not whole rows of its length.
pub fn inner_products(isa: Isa, rows: &[f32], query: &[f32]) -> Vec<f32> {
    assert!(!query.is_empty() && rows.len().is_multiple_of(query.len()), "the rows must fit the query");
    let mut products = vec![0.0; rows.len() / query.len()];
    dispatch!(isa, |simd| simd.vectorize(
        #[inline(always)]
        || for (product, row) in products.iter_mut().zip(rows.chunks_exact(query.len())) {
            *product = inner_product(simd, row, query);
        }
    ));
    products
}

#[inline(always)]
fn inner_product<S: Simd>(simd: S, row: &[f32], query: &[f32]) -> f32 {
    // Several sums at once, so that no addition waits for the one before it.
    let mut sums = [simd.splat(0.0); 4];
    let [row, query] = [row, query].map(|values| values.chunks_exact(sums.len() * S::LANES));
    let rest: f32 = row.remainder().iter().zip(query.remainder()).map(|(a, b)| a * b).sum();
    for (row, query) in row.zip(query) {
        for line in 0..row.len().div_ceil(LINE) {
            simd.prefetch(row.as_ptr().wrapping_add(WORDS_AHEAD + line * LINE));
        }
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = simd.mul_add(simd.load(&row[index * S::LANES..]), simd.load(&query[index * S::LANES..]), *sum);
        }
    }
    simd.sum_lanes(simd.add(simd.add(sums[0], sums[1]), simd.add(sums[2], sums[3]))) + rest
}
