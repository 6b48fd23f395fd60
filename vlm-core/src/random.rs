use crate::Rng;

/// A generator for one of the many draws that a `seed` decides, such as a step's or a sample's. It needs no earlier draw.
pub fn keyed_rng<const N: usize>(seed: u64, keys: [u64; N]) -> Rng {
    Rng::with_seed(xxhash_rust::xxh3::xxh3_64_with_seed(keys.map(u64::to_le_bytes).as_flattened(), seed))
}

/// The place of one of `weights`, each as likely as it is heavy; 0 if none weighs anything.
pub fn draw_by_weight(weights: impl Iterator<Item = f32> + Clone, rng: &mut Rng) -> usize {
    let mut left = rng.f64() * weights.clone().map(f64::from).sum::<f64>();
    let is_hit = |weight: f32| {
        left -= f64::from(weight);
        left < 0.0
    };
    weights.into_iter().position(is_hit).unwrap_or(0)
}
