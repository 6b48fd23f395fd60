//! Metrics of an order. A tie never favours the better candidate.

/// The place, from 1, of the best right one among scores that each say whether they are right; `None` if none is, or it is not a number.
pub fn rank<S: PartialOrd>(scores: impl Iterator<Item = (S, bool)> + Clone) -> Option<usize> {
    let right = scores.clone().filter(|(score, is_right)| *is_right && score.partial_cmp(score).is_some());
    let best = right.map(|(score, _)| score).reduce(|best, next| if next > best { next } else { best })?;
    Some(1 + scores.filter(|(score, is_right)| !is_right && *score >= best).count())
}

/// Visual Dialog's normalised discounted gain: over as many of the highest scores as there are relevant candidates. It is 0 if there is none.
pub fn ndcg(scores: &[f32], relevance: &[f32]) -> f64 {
    let relevant = relevance.iter().filter(|&&it| it > 0.0).count();
    let gain = |order: &[f32]| {
        let mut ranked: Vec<_> = order.iter().zip(relevance).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(a.0).then(a.1.total_cmp(b.1)));
        ranked
            .iter()
            .take(relevant)
            .zip(2..)
            .map(|((_, gain), place)| f64::from(**gain) / f64::from(place).log2())
            .sum::<f64>()
    };
    if relevant == 0 { 0.0 } else { gain(scores) / gain(relevance) }
}
