use serde::Serialize;

use super::metrics::rank;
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
                rank(gallery.iter().zip(scores).map(|((id, _), score)| (score, id == query)))
            }));
        }
        Self::of_ranks(&ranks, queries.len())
    }

    /// From the places, counted from 1, of those of the `queries` that have a right answer.
    pub(super) fn of_ranks(ranks: &[usize], queries: usize) -> Self {
        let within = |top| 100.0 * ranks.iter().filter(|&&rank| rank <= top).count() as f64 / queries as f64;
        Self { r1: within(1), r5: within(5), r10: within(10) }
    }
}
