//! Metrics of classes and of numbers.

use std::collections::BTreeMap;

use super::mean;

/// The mean F1 over every class that is true or predicted, from pairs of the two, in either order.
pub fn macro_f1<T: Ord>(pairs: &[(T, T)]) -> f64 {
    let mut counts = BTreeMap::<&T, [f64; 2]>::new();
    for (first, second) in pairs {
        for class in [first, second] {
            let [agreeing, all] = counts.entry(class).or_default();
            (*agreeing, *all) = (*agreeing + f64::from(first == second), *all + 1.0);
        }
    }
    mean(counts.values().map(|[agreeing, all]| agreeing / all))
}

/// The mean distance within each pair.
pub fn mean_absolute_error(pairs: &[[f64; 2]]) -> f64 {
    mean(pairs.iter().map(|[a, b]| (a - b).abs()))
}

/// Pearson's correlation between the two sides; 0 if one of them is constant.
pub fn correlation(pairs: &[[f64; 2]]) -> f64 {
    let means = [0, 1].map(|side| mean(pairs.iter().map(|pair| pair[side])));
    let moment = |a: usize, b: usize| mean(pairs.iter().map(|pair| (pair[a] - means[a]) * (pair[b] - means[b])));
    let spread = (moment(0, 0) * moment(1, 1)).sqrt();
    if spread > 0.0 { moment(0, 1) / spread } else { 0.0 }
}
