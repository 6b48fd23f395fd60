use std::fmt;

use vlm::compose::Tensor;

const EXACT_TOLERANCE: f32 = 1e-3;
/// bf16 keeps 8 bits, and errors grow through the layers.
const HALF_TOLERANCE: f32 = 5e-2;
/// A gradient that is zero in theory, such as a key bias's, is all rounding, and is measured against this share of the largest.
const FLOOR: f32 = 1e-2;

/// The named arrays that a case gives on one device.
#[derive(Debug, Default)]
pub struct Outcome {
    pub(crate) exact: Vec<(String, Vec<f32>)>,
    /// From the device's default precision.
    pub(crate) half: Vec<(String, Vec<f32>)>,
}

/// The array in which two outcomes differ most, in f32 and at the default precision.
#[derive(Debug)]
pub struct Deviation {
    exact: (String, f32),
    half: Option<(String, f32)>,
}

impl Outcome {
    /// Adds an array that must agree to 1e-3.
    pub fn push<const D: usize>(&mut self, name: impl Into<String>, values: Tensor<D>) {
        self.exact.push((name.into(), values.into_data().iter().collect()));
    }

    /// Compares it with `expected`. An array that is missing, extra, or not finite is infinitely far.
    pub fn deviation_from(&self, expected: &Self) -> Deviation {
        let exact = worst(&self.exact, &expected.exact).unwrap_or(("nothing".into(), f32::INFINITY));
        Deviation { exact, half: worst(&self.half, &expected.half) }
    }
}

fn worst(ours: &[(String, Vec<f32>)], expected: &[(String, Vec<f32>)]) -> Option<(String, f32)> {
    let layout = |arrays: &[(String, Vec<f32>)]| {
        arrays.iter().map(|(name, values)| (name.clone(), values.len())).collect::<Vec<_>>()
    };
    if layout(ours) != layout(expected) {
        return Some(("the list of arrays".into(), f32::INFINITY));
    }
    let size = |values: &[f32]| values.iter().fold(1e-12, |most, value| value.abs().max(most));
    let floor = FLOOR * expected.iter().map(|(_, values)| size(values)).fold(0.0, f32::max);
    let distances = ours.iter().zip(expected).map(|((name, ours), (_, expected))| {
        let distances =
            ours.iter().zip(expected).map(|(a, b)| if (a - b).is_finite() { (a - b).abs() } else { f32::INFINITY });
        (name.clone(), distances.fold(0.0, f32::max) / size(expected).max(floor))
    });
    distances.max_by(|a, b| a.1.total_cmp(&b.1))
}

impl Deviation {
    /// Whether it is within the tolerances.
    pub fn passes(&self) -> bool {
        self.exact.1 <= EXACT_TOLERANCE && self.half.as_ref().is_none_or(|half| half.1 <= HALF_TOLERANCE)
    }
}

impl fmt::Display for Deviation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, distance) in [&self.exact].into_iter().chain(&self.half) {
            write!(f, " {distance:8.1e}")?;
            if !self.passes() {
                write!(f, " in {name}")?;
            }
        }
        Ok(())
    }
}
