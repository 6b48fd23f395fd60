/// Turns vectors into bytes, keeping the order of their inner products with any query.
///
/// A model's vectors share a large mean. Taking it away changes all of a query's scores alike, and leaves the bytes' range to what differs.
#[derive(Debug, Clone)]
pub(super) struct Quantizer {
    pub centre: Vec<f32>,
    pub scale: f32,
}

impl Quantizer {
    pub fn fit(sample: &[Vec<f32>], width: usize) -> Self {
        let mean = |column: usize| sample.iter().map(|vector| vector[column] / sample.len() as f32).sum();
        let centre: Vec<f32> = (0..width).map(mean).collect();
        let scale = full_scale(sample.iter().flat_map(|vector| vector.iter().zip(&centre).map(|(a, b)| a - b)));
        Self { centre, scale }
    }

    pub fn encode(&self, vector: &[f32]) -> Vec<i8> {
        vector.iter().zip(&self.centre).map(|(value, centre)| byte((value - centre) * self.scale)).collect()
    }
}

/// A query, whose length does not matter.
pub(super) fn direction(query: &[f32]) -> Vec<i8> {
    let scale = full_scale(query.iter().copied());
    query.iter().map(|value| byte(value * scale)).collect()
}

fn full_scale(values: impl Iterator<Item = f32>) -> f32 {
    127.0 / values.map(f32::abs).fold(1e-30, f32::max)
}

fn byte(value: f32) -> i8 {
    (value + 0.5f32.copysign(value)).clamp(-127.0, 127.0) as i8
}
