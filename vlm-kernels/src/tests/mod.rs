//! Seeded property tests against f64 arithmetic, at odd sizes, on every instruction set and format.

mod adam;
mod attention;
mod backward;
mod inner_products;
mod linear;
mod norm;
mod patches;

use fastrand::Rng;

use crate::{Format, Isa};

fn engines() -> impl Iterator<Item = (Isa, Format)> {
    Isa::available().into_iter().flat_map(|isa| [(isa, Format::F32), (isa, Format::Bf16)])
}

fn random(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| 2.0 * rng.f32() - 1.0).collect()
}

fn rounded(format: Format, value: f32) -> f64 {
    match format {
        Format::F32 => value.into(),
        Format::Bf16 => half::bf16::from_f32(value).into(),
    }
}

fn dot(format: Format, a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| rounded(format, a) * rounded(format, b)).sum()
}

fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

#[track_caller]
fn assert_close(ours: &[f32], expected: &[f64], tolerance: f64, case: impl std::fmt::Debug) {
    assert_eq!(ours.len(), expected.len());
    for (at, (&ours, expected)) in ours.iter().zip(expected).enumerate() {
        let is_close = (f64::from(ours) - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(is_close, "{case:?}: value {at} is {ours}, not {expected}");
    }
}
