use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use crate::simd::Simd;

/// An element-wise nonlinearity, computed to about 1e-7 of its input's size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    /// `x·Φ(x)`, with the exact normal distribution.
    Gelu,
    /// GELU's approximation through `tanh`.
    GeluTanh,
    /// `x·sigmoid(1.702x)`.
    QuickGelu,
    /// `max(x, 0)`.
    Relu,
    /// `x·sigmoid(x)`.
    Silu,
}

impl Activation {
    /// Applies the function in place to whole vectors.
    #[inline(always)]
    pub(crate) fn apply<S: Simd>(self, simd: S, values: &mut [f32]) {
        // One loop for each function, so that the choice is not made again for every vector.
        macro_rules! each {
            (|$x:ident| $result:expr) => {
                for values in values.chunks_exact_mut(S::LANES) {
                    let $x = simd.load(values);
                    simd.store($result, values);
                }
            };
        }
        // (1 + tanh u)/2 is sigmoid(2u), and u is √(2/π)·(x + 0.044715x³).
        const TANH_SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
        match self {
            Self::Gelu => each!(|x| gelu(simd, x)),
            Self::GeluTanh => each!(|x| gate(simd, x, [TANH_SLOPE * 0.044715, TANH_SLOPE])),
            Self::QuickGelu => each!(|x| gate(simd, x, [1.702])),
            Self::Relu => each!(|x| simd.max(simd.splat(0.0), x)),
            Self::Silu => each!(|x| gate(simd, x, [1.0])),
        }
    }
}

/// `x·sigmoid(x·p(x²))`, for the polynomial with the given coefficients.
#[inline(always)]
fn gate<S: Simd, const N: usize>(simd: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    let slope = polynomial(simd, simd.mul(x, x), coefficients.map(|coefficient| -LOG2_E * coefficient));
    simd.div(x, simd.add(simd.splat(1.0), exp2(simd, simd.mul(x, slope))))
}

/// `max(x, 0) − |x|·Φ(−|x|)`, with the tail from formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn gelu<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    const TAIL: [f32; 6] = [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6, 0.0];
    let (one, size) = (simd.splat(1.0), simd.keep_bits(x, u32::MAX >> 1));
    let t = simd.div(one, simd.mul_add(size, simd.splat(0.327_591_1 * FRAC_1_SQRT_2), one));
    let bell = exp2(simd, simd.mul(simd.mul(x, x), simd.splat(-0.5 * LOG2_E)));
    let minus_tail = simd.mul(polynomial(simd, t, TAIL.map(|coefficient| -0.5 * coefficient)), bell);
    simd.mul_add(size, minus_tail, simd.max(simd.splat(0.0), x))
}

/// `2ˣ`: exactly 0 from −127 down, and at most 2¹²⁷.
#[inline(always)]
pub(crate) fn exp2<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    // Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    // A minimax fit of 2ˣ from −½ to ½.
    const FIT: [f32; 6] = [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, LN_2, 1.0];
    let x = simd.min(simd.splat(127.0), simd.max(simd.splat(-127.0), x));
    let rounded = simd.add(x, simd.splat(ROUNDER));
    let fraction = simd.sub(x, simd.sub(rounded, simd.splat(ROUNDER)));
    simd.mul(polynomial(simd, fraction, FIT), simd.shift_left(rounded, 23))
}

/// Coefficients run from the highest power down.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    let mut sum = simd.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = simd.mul_add(sum, x, simd.splat(coefficient));
    }
    sum
}
