use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::Tensor;

use crate::indices;

/// The keys and values that each cross-attention has made of one sequence; see [`Tokens::remembering`](crate::Tokens::remembering).
#[derive(Debug, Clone)]
pub(crate) struct Projections {
    shared: Arc<Shared>,
    /// The rows of the source that are meant.
    rows: Vec<usize>,
}

#[derive(Debug)]
struct Shared {
    source: Tensor<3>,
    by_layer: Mutex<HashMap<usize, [Tensor<3>; 2]>>,
}

impl Projections {
    pub fn of(source: Tensor<3>) -> Self {
        Self { rows: (0..source.dims()[0]).collect(), shared: Shared { source, by_layer: Mutex::default() }.into() }
    }

    pub fn rows(&self, rows: &[usize]) -> Self {
        Self { shared: self.shared.clone(), rows: rows.iter().map(|&row| self.rows[row]).collect() }
    }

    /// `project` is called once for each `layer`.
    pub fn get(&self, layer: usize, project: impl FnOnce(Tensor<3>) -> [Tensor<3>; 2]) -> [Tensor<3>; 2] {
        let Shared { source, by_layer } = &*self.shared;
        let known = || by_layer.lock().unwrap_or_else(PoisonError::into_inner);
        // Not locked meanwhile, since a waiting worker may take up another pass over these tokens.
        let earlier = known().get(&layer).cloned();
        let pair = earlier.unwrap_or_else(|| project(source.clone()));
        known().insert(layer, pair.clone());
        if self.rows.iter().copied().eq(0..source.dims()[0]) {
            return pair;
        }
        pair.map(|all| all.select(0, indices(self.rows.iter().copied(), &source.device())))
    }
}
