use vlm_core::Rng;

use super::Generation;

/// The next token, from finite `logits`. Of equal ones, the first counts as likelier.
pub(super) fn draw(logits: &[f32], &Generation { temperature, top_p, .. }: &Generation, rng: &mut Rng) -> u32 {
    let peak = logits.iter().copied().fold(f32::MIN, f32::max);
    let best = logits.iter().position(|&logit| logit == peak).unwrap_or(0);
    if temperature == 0.0 {
        return best as u32;
    }
    let weights = logits.iter().map(|logit| f64::from(((logit - peak) / temperature).exp()));
    let mut candidates: Vec<(u32, f64)> = (0..).zip(weights).collect();
    let total = |candidates: &[(u32, f64)]| candidates.iter().map(|candidate| candidate.1).sum::<f64>();
    if top_p < 1.0 {
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        candidates.truncate(1 + place_of(f64::from(top_p) * total(&candidates), &candidates));
    }
    candidates[place_of(rng.f64() * total(&candidates), &candidates)].0
}

/// Where the running sum of the weights passes `mass`.
fn place_of(mut mass: f64, candidates: &[(u32, f64)]) -> usize {
    let passes = |&(_, weight): &(u32, f64)| {
        mass -= weight;
        mass < 0.0
    };
    candidates.iter().position(passes).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_tempered_and_cut_distribution() {
        let logits = [1f32, 16.0, 4.0, 9.0].map(f32::ln);
        for (temperature, top_p, expected) in [
            (0.0, 1.0, [0.0, 1.0, 0.0, 0.0]),
            (2.0, 1.0, [0.1, 0.4, 0.2, 0.3]),
            (2.0, 0.6, [0.0, 4.0 / 7.0, 0.0, 3.0 / 7.0]),
            (2.0, 0.0, [0.0, 1.0, 0.0, 0.0]),
        ] {
            let (generation, rng, mut shares) =
                (Generation { temperature, top_p, ..Generation::default() }, &mut Rng::with_seed(0), [0f64; 4]);
            (0..10_000).for_each(|_| shares[draw(&logits, &generation, rng) as usize] += 1e-4);
            assert!(shares.iter().zip(expected).all(|(share, expected)| (share - expected).abs() < 0.02), "{shares:?}");
        }
    }
}
