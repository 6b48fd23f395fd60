use std::arch::aarch64::*;
use std::arch::is_aarch64_feature_detected;

use super::{Portable, Simd, intrinsics};

/// Arm's Advanced SIMD.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

#[target_feature(enable = "neon")]
fn enabled<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl Simd for Neon {
    type Vector = float32x4_t;
    const LANES: usize = 4;
    const TILE_ROWS: usize = 8;
    const BF16_TILE_ROWS: usize = 6;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves that the CPU has the instructions.
        unsafe { enabled(work) }
    }

    intrinsics! {
        fn splat(value: f32) -> float32x4_t { vdupq_n_f32(value) }
        fn load(values: &[f32]) -> float32x4_t { vld1q_f32(Portable::<4>.load(values).as_ptr()) }
        fn store(vector: float32x4_t, out: &mut [f32]) {
            Portable.store(std::mem::transmute::<float32x4_t, [f32; 4]>(vector), out)
        }
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t { vaddq_f32(a, b) }
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t { vsubq_f32(a, b) }
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmulq_f32(a, b) }
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t { vdivq_f32(a, b) }
        fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t { vfmaq_f32(c, a, b) }
        fn min(a: float32x4_t, b: float32x4_t) -> float32x4_t { vminq_f32(a, b) }
        fn max(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmaxq_f32(a, b) }
        fn shift_left(a: float32x4_t, bits: u32) -> float32x4_t {
            vreinterpretq_f32_u32(vshlq_u32(vreinterpretq_u32_f32(a), vdupq_n_s32(bits as i32)))
        }
        fn keep_bits(a: float32x4_t, mask: u32) -> float32x4_t {
            vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vdupq_n_u32(mask)))
        }
        fn zip(a: float32x4_t, b: float32x4_t) -> [float32x4_t; 2] { [vzip1q_f32(a, b), vzip2q_f32(a, b)] }
        fn sum_lanes(a: float32x4_t) -> f32 { vaddvq_f32(a) }
        fn max_lane(a: float32x4_t) -> f32 { vmaxvq_f32(a) }
    }
}
