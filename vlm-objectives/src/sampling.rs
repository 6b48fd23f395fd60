//! The random choices that objectives make.

use vlm_core::{Rng, Selection};

/// Each of `candidates` with probability `rate`, and at least one in every row that has any.
pub fn some_of(candidates: &Selection, rate: f32, rng: &mut Rng) -> Selection {
    let drawn = Selection::from_fn(candidates.dims(), |row, at| candidates.contains(row, at) && rng.f32() < rate);
    let fallback = |row| {
        if drawn.row(row).contains(&true) { None } else { rng.choice(candidates.in_row(row).collect::<Vec<_>>()) }
    };
    let fallbacks: Vec<_> = (0..candidates.dims()[0]).map(fallback).collect();
    Selection::from_fn(candidates.dims(), |row, at| drawn.contains(row, at) || fallbacks[row] == Some(at))
}

/// As [`some_of`], choosing whole groups: the candidates of a row with the same `groups[row][position]`.
pub fn some_groups_of(candidates: &Selection, groups: &[Vec<usize>], rate: f32, rng: &mut Rng) -> Selection {
    let first = |row: usize, at: usize| candidates.in_row(row).find(|&other| groups[row][other] == groups[row][at]);
    let chosen = some_of(&Selection::from_fn(candidates.dims(), |row, at| first(row, at) == Some(at)), rate, rng);
    Selection::from_fn(candidates.dims(), |row, at| {
        candidates.contains(row, at) && first(row, at).is_some_and(|first| chosen.contains(row, first))
    })
}

/// For each text, a false `(picture, text)` pair, drawn evenly. A text that fits every picture gets none.
pub fn random_negatives(true_pairs: &Selection, rng: &mut Rng) -> Vec<(usize, usize)> {
    let [size, _] = true_pairs.dims();
    (0..size).filter_map(|text| draw((0..size).map(|picture| (picture, text)), true_pairs, |_| 0.0, rng)).collect()
}

/// A false pair for each text, and one for each picture, drawn from the softmax of `logits`, which
/// are `[pictures, texts]` row by row.
pub fn hard_negatives(true_pairs: &Selection, logits: &[f32], rng: &mut Rng) -> Vec<(usize, usize)> {
    let [size, _] = true_pairs.dims();
    let logit = |(picture, text): (usize, usize)| logits[picture * size + text];
    let for_row = |own| {
        let picture = draw((0..size).map(|picture| (picture, own)), true_pairs, logit, rng);
        [picture, draw((0..size).map(|text| (own, text)), true_pairs, logit, rng)]
    };
    (0..size).flat_map(for_row).flatten().collect()
}

/// The largest logit after Gumbel noise is a draw from their softmax, and needs no weight that could underflow.
fn draw(
    pairs: impl Iterator<Item = (usize, usize)>,
    true_pairs: &Selection,
    logit: impl Fn((usize, usize)) -> f32,
    rng: &mut Rng,
) -> Option<(usize, usize)> {
    let candidates = pairs.filter(|&(picture, text)| !true_pairs.contains(picture, text));
    let noisy = candidates.map(|pair| (pair, f64::from(logit(pair)) - (-rng.f64().ln()).ln()));
    noisy.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(pair, _)| pair)
}
