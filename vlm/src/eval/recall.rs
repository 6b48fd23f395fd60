use serde::Serialize;

use crate::embedding;

/// Queries scored at once, which bounds the score matrix's memory.
const QUERY_CHUNK: usize = 512;

/// The share of queries with a right answer among the first 1, 5 and 10 results, in percent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Recall {
    /// Among the first 1.
    pub r1: f64,
    /// Among the first 5.
    pub r5: f64,
    /// Among the first 10.
    pub r10: f64,
}

impl Recall {
    /// Ranks the gallery by dot product for each query. Items are `(id, vector)`, and an answer is
    /// right when its id is the query's. A wrong answer that ties with a right one ranks before it.
    ///
    /// # Panics
    ///
    /// If there is no query or no gallery, or the vectors' widths differ.
    pub fn measure<V: AsRef<[f32]>>(queries: &[(usize, V)], gallery: &[(usize, V)]) -> Self {
        let matrix = |items: &[(usize, V)]| embedding::matrix(items.iter().map(|(_, vector)| vector));
        let candidates = matrix(gallery).transpose();
        let mut ranks = Vec::with_capacity(queries.len());
        for chunk in queries.chunks(QUERY_CHUNK) {
            let scores: Vec<f32> = matrix(chunk).matmul(candidates.clone()).into_data().iter().collect();
            ranks.extend(chunk.iter().zip(scores.chunks(gallery.len())).filter_map(|((query, _), scores)| {
                let scores_where = |right| {
                    gallery
                        .iter()
                        .zip(scores)
                        .filter(move |((id, _), _)| (id == query) == right)
                        .map(|(_, &score)| score)
                };
                let best = scores_where(true).reduce(f32::max).filter(|best| !best.is_nan())?;
                Some(scores_where(false).filter(|&score| score >= best).count())
            }));
        }
        let within = |top| 100.0 * ranks.iter().filter(|&&rank| rank < top).count() as f64 / queries.len() as f64;
        Self { r1: within(1), r5: within(5), r10: within(10) }
    }
}
