use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use rayon::prelude::*;

use crate::isa::dispatch;
use crate::simd::{MAX_LANES, Simd};
use crate::{Buffer, Isa};

/// (1 + tanh u)/2 is sigmoid(2u), and u is √(2/π)·(x + 0.044715x³).
const TANH_GATE: [f32; 2] = [2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * 0.044715, 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2];
const QUICK_GATE: f32 = 1.702;
const VALUES_PER_TASK: usize = 1 << 13;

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
    /// The function of each of `x`; or given the result's `gradient`, the gradient of `x`.
    pub fn run(self, isa: Isa, x: &[f32], gradient: Option<&[f32]>) -> Buffer {
        let mut out = Buffer::take(x.len().next_multiple_of(MAX_LANES));
        out.par_chunks_mut(VALUES_PER_TASK).enumerate().for_each(|(task, out)| {
            let [x, start] = [x, gradient.unwrap_or(x)].map(|all| &all[task * VALUES_PER_TASK..]);
            let count = x.len().min(out.len());
            out[..count].copy_from_slice(&start[..count]);
            dispatch!(isa, |simd| simd.vectorize(
                #[inline(always)]
                || if gradient.is_some() { self.times_slope(simd, &x[..count], out) } else { self.apply(simd, out) }
            ));
        });
        out.truncated(x.len())
    }

    /// Multiplies whole vectors of `values` by the derivative at each of `inputs`, which may be fewer.
    #[inline(always)]
    pub(crate) fn times_slope<S: Simd>(self, simd: S, inputs: &[f32], values: &mut [f32]) {
        for (inputs, values) in inputs.chunks(S::LANES).zip(values.chunks_exact_mut(S::LANES)) {
            let x = simd.load(inputs);
            let slope = match self {
                Self::Gelu => gelu_slope(simd, x),
                Self::GeluTanh => gate_slope(simd, x, TANH_GATE, [3.0 * TANH_GATE[0], TANH_GATE[1]]),
                Self::QuickGelu => gate_slope(simd, x, [QUICK_GATE], [QUICK_GATE]),
                Self::Relu => step(simd, x),
                Self::Silu => gate_slope(simd, x, [1.0], [1.0]),
            };
            simd.store(simd.mul(simd.load(values), slope), values);
        }
    }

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
        match self {
            Self::Gelu => each!(|x| gelu(simd, x)),
            Self::GeluTanh => each!(|x| gate(simd, x, TANH_GATE)),
            Self::QuickGelu => each!(|x| gate(simd, x, [QUICK_GATE])),
            Self::Relu => each!(|x| simd.max(simd.splat(0.0), x)),
            Self::Silu => each!(|x| gate(simd, x, [1.0])),
        }
    }
}

/// `x·sigmoid(x·p(x²))`, for the polynomial with the given coefficients.
#[inline(always)]
fn gate<S: Simd, const N: usize>(simd: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    simd.div(x, inverse_sigmoid(simd, x, coefficients))
}

/// Its derivative, where `inner` is the polynomial in `x²` for the derivative of `x·p(x²)`.
#[inline(always)]
fn gate_slope<S: Simd, const N: usize>(simd: S, x: S::Vector, coefficients: [f32; N], inner: [f32; N]) -> S::Vector {
    let open = simd.div(simd.splat(1.0), inverse_sigmoid(simd, x, coefficients));
    let opening = simd.mul(simd.mul(open, simd.sub(simd.splat(1.0), open)), polynomial(simd, simd.mul(x, x), inner));
    simd.mul_add(x, opening, open)
}

/// `1 / sigmoid(x·p(x²))`.
#[inline(always)]
fn inverse_sigmoid<S: Simd, const N: usize>(simd: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    let slope = polynomial(simd, simd.mul(x, x), coefficients.map(|coefficient| -LOG2_E * coefficient));
    simd.add(simd.splat(1.0), exp2(simd, simd.mul(x, slope)))
}

/// `max(x, 0) − |x|·Φ(−|x|)`.
#[inline(always)]
fn gelu<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let [size, _, minus_tail] = normal_tail(simd, x);
    simd.mul_add(size, minus_tail, simd.max(simd.splat(0.0), x))
}

/// `Φ(x) + x·φ(x)`.
#[inline(always)]
fn gelu_slope<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let [_, bell, minus_tail] = normal_tail(simd, x);
    let middle = simd.mul_add(simd.splat(2.0), minus_tail, simd.splat(1.0));
    let below = simd.sub(simd.mul(step(simd, x), middle), minus_tail);
    simd.mul_add(simd.mul(x, bell), simd.splat(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2), below)
}

/// `|x|`, `exp(−x²/2)`, and `−Φ(−|x|)` from formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn normal_tail<S: Simd>(simd: S, x: S::Vector) -> [S::Vector; 3] {
    const TAIL: [f32; 6] = [1.061_405_4, -1.453_152, 1.421_413_8, -0.284_496_72, 0.254_829_6, 0.0];
    let (one, size) = (simd.splat(1.0), simd.keep_bits(x, u32::MAX >> 1));
    let t = simd.div(one, simd.mul_add(size, simd.splat(0.327_591_1 * FRAC_1_SQRT_2), one));
    let bell = exp2(simd, simd.mul(simd.mul(x, x), simd.splat(-0.5 * LOG2_E)));
    [size, bell, simd.mul(polynomial(simd, t, TAIL.map(|coefficient| -0.5 * coefficient)), bell)]
}

/// 1 above zero, and 0 elsewhere.
#[inline(always)]
fn step<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    simd.min(simd.splat(1.0), simd.max(simd.splat(0.0), simd.mul(x, simd.splat(f32::MAX))))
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
