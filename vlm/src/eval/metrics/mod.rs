//! The field's official metrics. Most give a fraction, which papers multiply by 100.
//!
//! ```
//! use vlm::eval::metrics::{Written, caption_words, rouge_l};
//!
//! let corpus = [Written::new("A dog runs.", ["a dog runs", "The dog is running"], caption_words)];
//! assert_eq!(rouge_l(&corpus), 1.0);
//! ```

mod bleu;
mod cider;
mod edits;
mod labels;
mod ranks;
mod vqa;
mod words;

use std::collections::BTreeMap;

pub use bleu::{caption_bleu, translation_bleu};
pub use cider::cider_d;
pub use edits::{character_error_rate, rouge_l};
pub use labels::{correlation, macro_f1, mean_absolute_error};
pub use ranks::{ndcg, rank};
pub use vqa::vqa_accuracy;
pub(super) use vqa::{ARTICLES, in_digits};
pub use words::{caption_words, translation_words};

/// The longest n-grams that BLEU and CIDEr count.
const ORDERS: usize = 4;

/// What a model wrote for one item, and what people did, in words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Written {
    /// The model's.
    pub candidate: Vec<String>,
    /// Each person's.
    pub references: Vec<Vec<String>>,
}

impl Written {
    /// Cuts the texts into words with `split`, such as [`caption_words`].
    pub fn new(
        candidate: &str,
        references: impl IntoIterator<Item = impl AsRef<str>>,
        split: impl Fn(&str) -> Vec<String>,
    ) -> Self {
        Self { candidate: split(candidate), references: references.into_iter().map(|it| split(it.as_ref())).collect() }
    }
}

/// How often each run of `order` words comes. They are sorted, so that sums over them are the same in every run.
fn ngrams(words: &[String], order: usize) -> BTreeMap<&[String], usize> {
    let mut counts = BTreeMap::new();
    words.windows(order).for_each(|ngram| *counts.entry(ngram).or_default() += 1);
    counts
}

/// 0 for no values.
pub(super) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1);
    values.fold(0.0, |sum, value| sum + value) / count as f64
}
