use super::*;
use crate::layer_norm;

#[test]
fn layer_norm_matches_f64_even_far_from_zero() {
    let rng = &mut Rng::with_seed(4);
    // An offset of 100 leaves the inputs 17 bits of their spread; squaring first would leave 10.
    for (offset, tolerance) in [(0.0, 2e-6), (100.0, 2e-4)] {
        for (rows, width) in [(1, 1), (3, 7), (2, 16), (5, 67), (40, 768), (2, 9001)] {
            let x: Vec<f32> = random(rng, rows * width).iter().map(|value| value + offset).collect();
            let (gain, bias) = (random(rng, width), random(rng, width));
            let mut expected = Vec::new();
            for row in x.chunks(width) {
                let row = || row.iter().map(|&value| f64::from(value));
                let mean = row().sum::<f64>() / width as f64;
                let deviation = (row().map(|value| (value - mean).powi(2)).sum::<f64>() / width as f64 + 1e-3).sqrt();
                let scaled = row().zip(&gain).map(|(value, &gain)| (value - mean) / deviation * f64::from(gain));
                expected.extend(scaled.zip(&bias).map(|(value, &bias)| value + f64::from(bias)));
            }
            for isa in Isa::available() {
                assert_close(&layer_norm(isa, &x, &gain, &bias, 1e-3), &expected, tolerance, (isa, offset, width));
            }
        }
    }
}
