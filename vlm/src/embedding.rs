use std::ops::Deref;

use burn::tensor::{Tensor, TensorData};

/// A picture's or a text's vector, of length 1. It derefs to `[f32]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Embedding {
    pub(crate) vector: Vec<f32>,
    pub(crate) raw_length: f32,
    pub(crate) truncated: bool,
}

/// One candidate's place in a ranking.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hit {
    /// The candidate's position among those that were ranked.
    pub index: usize,
    /// Its [`similarity`](Embedding::similarity) to the query.
    pub score: f32,
}

impl Embedding {
    /// Whether this is of a text that was too long for the model, which read only its start.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// The vector as the model gave it, before it was scaled to length 1. Few-shot [`adapters`](crate::adapters) take these.
    pub fn to_raw(&self) -> Vec<f32> {
        self.iter().map(|value| value * self.raw_length).collect()
    }

    /// The cosine with another vector from the same model, from −1 to 1.
    ///
    /// # Panics
    ///
    /// If the widths differ, which means that the vectors come from different models.
    pub fn similarity(&self, other: &[f32]) -> f32 {
        assert_eq!(self.len(), other.len(), "vectors from different models cannot be compared");
        self.iter().zip(other).map(|(a, b)| a * b).sum()
    }

    /// Every candidate, the most similar first. Equal ones keep their order.
    ///
    /// # Panics
    ///
    /// As [`similarity`](Self::similarity).
    pub fn rank(&self, candidates: impl IntoIterator<Item = impl AsRef<[f32]>>) -> Vec<Hit> {
        let scores = candidates.into_iter().map(|candidate| self.similarity(candidate.as_ref()));
        let mut hits: Vec<Hit> = scores.enumerate().map(|(index, score)| Hit { index, score }).collect();
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        hits
    }
}

impl Deref for Embedding {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.vector
    }
}

impl AsRef<[f32]> for Embedding {
    fn as_ref(&self) -> &[f32] {
        self
    }
}

impl From<Embedding> for Vec<f32> {
    fn from(embedding: Embedding) -> Self {
        embedding.vector
    }
}

/// Vectors of one width as a tensor on the CPU. Work on finished vectors is too small to gain from a GPU.
pub(crate) fn matrix(rows: impl IntoIterator<Item = impl AsRef<[f32]>>) -> Tensor<2> {
    let rows: Vec<_> = rows.into_iter().collect();
    let rows: Vec<&[f32]> = rows.iter().map(AsRef::as_ref).collect();
    Tensor::from_data(TensorData::new(rows.concat(), [rows.len(), rows[0].len()]), &vlm_core::host())
}
