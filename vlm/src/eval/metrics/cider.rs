use std::collections::{BTreeMap, HashMap, HashSet};

use super::{ORDERS, Written, mean, ngrams};

/// The deviation, in words, of the Gaussian penalty on a difference in length.
const SIGMA: f64 = 6.0;

/// CIDEr-D, from 0 to 10. An n-gram weighs by how rare it is among this corpus's references, so a corpus of one item scores 0.
pub fn cider_d(corpus: &[Written]) -> f64 {
    10.0 * mean((0..ORDERS).map(|order| similarity(corpus, order + 1)))
}

/// The mean over items and their references, for n-grams of one `order`.
fn similarity<'a>(corpus: &'a [Written], order: usize) -> f64 {
    let mut items_with = HashMap::<&[String], f64>::new();
    for item in corpus {
        let distinct: HashSet<_> = item.references.iter().flat_map(|it| it.windows(order)).collect();
        distinct.into_iter().for_each(|ngram| *items_with.entry(ngram).or_default() += 1.0);
    }
    let weigh = |words: &'a [String]| {
        let rarity = |ngram: &[String]| (corpus.len() as f64 / items_with.get(ngram).unwrap_or(&1.0)).ln();
        let weights: BTreeMap<_, _> =
            ngrams(words, order).into_iter().map(|(ngram, count)| (ngram, count as f64 * rarity(ngram))).collect();
        let norm = weights.values().map(|weight| weight * weight).sum::<f64>().sqrt();
        (weights, norm)
    };
    // The official scorer counts bigrams for a length.
    let length = |words: &[String]| words.len().saturating_sub(1) as f64;
    mean(corpus.iter().map(|Written { candidate, references }| {
        let (own, own_norm) = weigh(candidate);
        mean(references.iter().map(|reference| {
            let (theirs, their_norm) = weigh(reference);
            let clipped = own.iter().filter_map(|(ngram, own)| theirs.get(ngram).map(|&it| own.min(it) * it));
            let penalty = (-((length(candidate) - length(reference)) / SIGMA).powi(2) / 2.0).exp();
            penalty * clipped.sum::<f64>() / (own_norm * their_norm).max(f64::MIN_POSITIVE)
        }))
    }))
}
