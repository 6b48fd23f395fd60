use super::{ORDERS, Written, ngrams};

/// A corpus's sums.
#[derive(Default)]
struct Counts {
    /// For each order, the candidates' n-grams that a reference has as often, and all of them.
    ngrams: [(f64, f64); ORDERS],
    /// The lengths of the references that are closest in length to their candidates.
    reference_words: f64,
}

impl Counts {
    fn of(corpus: &[Written]) -> Self {
        let mut counts = Self::default();
        for Written { candidate, references } in corpus {
            let closest = references.iter().map(Vec::len).min_by_key(|&it| (it.abs_diff(candidate.len()), it));
            counts.reference_words += closest.unwrap_or(0) as f64;
            for (order, (matched, all)) in (1..).zip(&mut counts.ngrams) {
                let known: Vec<_> = references.iter().map(|reference| ngrams(reference, order)).collect();
                for (ngram, count) in ngrams(candidate, order) {
                    let most = known.iter().filter_map(|it| it.get(ngram)).max();
                    *matched += most.map_or(0, |&most| most.min(count)) as f64;
                    *all += count as f64;
                }
            }
        }
        counts
    }

    /// The geometric mean of `precisions`, less the penalty for brevity.
    fn score(&self, precisions: &[f64]) -> f64 {
        let (_, words) = self.ngrams[0];
        if words == 0.0 {
            return 0.0;
        }
        let brevity = if words < self.reference_words { (1.0 - self.reference_words / words).exp() } else { 1.0 };
        brevity * precisions.iter().product::<f64>().powf(1.0 / precisions.len() as f64)
    }
}

/// BLEU-1 to BLEU-4 of a corpus, as COCO's caption scorer has them.
pub fn caption_bleu(corpus: &[Written]) -> [f64; ORDERS] {
    let counts = Counts::of(corpus);
    // The scorer's guards against zeros, which show in a corpus that has no match of some order.
    let precisions = counts.ngrams.map(|(matched, all)| (matched + 1e-15) / (all + 1e-9));
    std::array::from_fn(|last| counts.score(&precisions[..=last]))
}

/// BLEU-4 of a corpus, as sacreBLEU has it by default: each order without a match gets half the credit of the last such one.
pub fn translation_bleu(corpus: &[Written]) -> f64 {
    let (counts, mut credit) = (Counts::of(corpus), 1.0);
    if counts.ngrams[0].0 == 0.0 || counts.ngrams[ORDERS - 1].1 == 0.0 {
        return 0.0;
    }
    counts.score(&counts.ngrams.map(|(matched, all)| {
        if matched > 0.0 {
            return matched / all;
        }
        credit /= 2.0;
        credit / all
    }))
}
