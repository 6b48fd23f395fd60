//! Turns a stream of inputs into a stream of results, one for each, a window at a time.

use rayon::prelude::*;

use super::{Encode, Engine};
use crate::{Embedding, Error, Result};

/// Inputs differ in cost, so each thread gets several batches of a window.
const BATCHES_PER_THREAD: usize = 4;

impl Engine {
    /// Embeds each input, handing its tag on to its result. An input that is already an error stays one.
    ///
    /// `parts` is the tower with its preprocessing, or else the kind of input that there is no tower for.
    pub fn embed<E: Encode, Input: Send, Tag>(
        &self,
        parts: Result<(&E, impl Fn(Input) -> Result<E::Prepared> + Sync), &'static str>,
        inputs: impl Iterator<Item = (Tag, Result<Input>)>,
    ) -> impl Iterator<Item = (Tag, Result<Embedding>)> {
        // Windows start small, so that the first results come quickly.
        let (mut inputs, mut depths, mut waiting) = (inputs.fuse(), 1..BATCHES_PER_THREAD, (Vec::new(), Vec::new()));
        let windows = std::iter::from_fn(move || {
            let (tower, prepare) = match &parts {
                Ok((tower, prepare)) => (*tower, prepare),
                Err(kind) => return inputs.next().map(|(tag, _)| vec![(tag, Err(Error::MissingTower(kind)))]),
            };
            let prepare =
                |batch: Vec<Result<Input>>| batch.into_par_iter().map(|input| prepare(input?)).collect::<Vec<_>>();
            let size = self.batch_size(tower);
            let batches =
                if self.is_gpu() { 1 } else { depths.next().unwrap_or(BATCHES_PER_THREAD) * self.workers.threads() };
            let (tags, window): (Vec<_>, Vec<_>) = inputs.by_ref().take(batches * size).unzip();
            if tags.is_empty() && waiting.0.is_empty() {
                return None;
            }
            let (tags, results) = if self.is_gpu() {
                // The workers decode this batch while the GPU runs the one before it.
                let (earlier_tags, earlier) = std::mem::take(&mut waiting);
                let (prepared, results) = self.workers.beside(|| prepare(window), || self.embed_batch(tower, earlier));
                waiting = (tags, prepared);
                (earlier_tags, results)
            } else {
                // Batches run side by side, and a thread that has none left helps inside another's.
                let batches = window.into_par_iter().chunks(size).with_max_len(1);
                (
                    tags,
                    self.workers
                        .run(|| batches.flat_map_iter(|batch| self.embed_batch(tower, prepare(batch))).collect()),
                )
            };
            Some(tags.into_iter().zip(results).collect())
        });
        windows.flatten()
    }

    fn embed_batch<E: Encode>(&self, tower: &E, prepared: Vec<Result<E::Prepared>>) -> Vec<Result<Embedding>> {
        let mut batch = Vec::new();
        let places: Vec<Result<usize>> = prepared
            .into_iter()
            .map(|item| {
                batch.push(item?);
                Ok(batch.len() - 1)
            })
            .collect();
        let vectors = if batch.is_empty() { Ok(Vec::new()) } else { self.vectors(tower, &batch) };
        let embedding = |place: usize| {
            let (vector, raw_length) = vectors.as_ref().map_err(|problem| Error::Run(problem.clone()))?[place].clone();
            if vector.iter().all(|value| value.is_finite()) && vector.iter().any(|&value| value != 0.0) {
                return Ok(Embedding { vector, raw_length, truncated: E::is_truncated(&batch[place]) });
            }
            Err(Error::Run(
                "it gives a vector that is zero or not finite; run it in f32, or get a fresh copy of its weights"
                    .into(),
            ))
        };
        places.into_iter().map(|place| embedding(place?)).collect()
    }
}
