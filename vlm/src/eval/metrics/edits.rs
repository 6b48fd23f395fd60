//! Metrics that align two sequences.

use super::{Written, mean};

/// The weight of recall against precision in COCO's caption scorer.
const RECALL_WEIGHT: f64 = 1.2;

/// ROUGE-L, as COCO's caption scorer has it: the best precision and the best recall may come from different references.
pub fn rouge_l(corpus: &[Written]) -> f64 {
    mean(corpus.iter().map(|Written { candidate, references }| {
        let (mut precision, mut recall) = (0f64, 0f64);
        for reference in references {
            let shared = longest_common_subsequence(candidate, reference) as f64;
            precision = precision.max(shared / candidate.len().max(1) as f64);
            recall = recall.max(shared / reference.len().max(1) as f64);
        }
        let weight = RECALL_WEIGHT.powi(2);
        if recall == 0.0 { 0.0 } else { (1.0 + weight) * precision * recall / (recall + weight * precision) }
    }))
}

fn longest_common_subsequence(a: &[String], b: &[String]) -> usize {
    let mut lengths = vec![0; b.len() + 1];
    for word in a {
        let above = lengths.clone();
        for (at, other) in b.iter().enumerate() {
            lengths[at + 1] = if word == other { above[at] + 1 } else { lengths[at].max(above[at + 1]) };
        }
    }
    lengths[b.len()]
}

/// The characters that must be inserted, deleted or replaced in all `(given, expected)` pairs, over the expected ones' number.
/// Space at a text's ends does not count.
pub fn character_error_rate<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> f64 {
    let (edits, characters) = pairs.into_iter().fold((0, 0), |(edits, characters), (given, expected)| {
        (edits + strsim::levenshtein(given.trim(), expected.trim()), characters + expected.trim().chars().count())
    });
    edits as f64 / characters.max(1) as f64
}
