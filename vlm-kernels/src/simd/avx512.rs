use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Simd, dot_by_widening, intrinsics, narrow_by_lanes};

/// AVX-512, with or without its bf16 instructions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Avx512<const BF16: bool>(());

impl<const BF16: bool> Avx512<BF16> {
    pub fn detect() -> Option<Self> {
        let has_bf16 = is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw");
        (is_x86_feature_detected!("avx512f") && (has_bf16 || !BF16)).then_some(Self(()))
    }
}

#[target_feature(enable = "avx512f")]
fn enabled<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[target_feature(enable = "avx512f,avx512bf16")]
fn enabled_with_bf16<R>(work: impl FnOnce() -> R) -> R {
    work()
}

impl<const BF16: bool> Simd for Avx512<BF16> {
    type Vector = __m512;
    const LANES: usize = 16;
    const TILE_ROWS: usize = 14;
    const BF16_TILE_ROWS: usize = if BF16 { 14 } else { 12 };

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves that the CPU has the instructions.
        unsafe { if BF16 { enabled_with_bf16(work) } else { enabled(work) } }
    }

    intrinsics! {
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn load(values: &[f32]) -> __m512 {
            match values.len() {
                16.. => _mm512_loadu_ps(values.as_ptr()),
                // A masked-out access is slow where it would fault, as at an empty slice's address.
                0 => _mm512_setzero_ps(),
                count => _mm512_maskz_loadu_ps((1 << count) - 1, values.as_ptr()),
            }
        }
        fn store(vector: __m512, out: &mut [f32]) {
            match out.len() {
                16.. => _mm512_storeu_ps(out.as_mut_ptr(), vector),
                count => _mm512_mask_storeu_ps(out.as_mut_ptr(), (1 << count) - 1, vector),
            }
        }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn min(a: __m512, b: __m512) -> __m512 { _mm512_min_ps(a, b) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn shift_left(a: __m512, bits: u32) -> __m512 {
            _mm512_castsi512_ps(_mm512_sllv_epi32(_mm512_castps_si512(a), _mm512_set1_epi32(bits as i32)))
        }
        fn keep_bits(a: __m512, mask: u32) -> __m512 {
            _mm512_castsi512_ps(_mm512_and_si512(_mm512_castps_si512(a), _mm512_set1_epi32(mask as i32)))
        }
        fn zip(a: __m512, b: __m512) -> [__m512; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)]
        }
        fn sum_lanes(a: __m512) -> f32 { _mm512_reduce_add_ps(a) }
        fn max_lane(a: __m512) -> f32 { _mm512_reduce_max_ps(a) }
        fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn prefetch_near(address: *const f32) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        fn prefetch_once(address: *const f32) { _mm_prefetch::<_MM_HINT_NTA>(address.cast()) }
    }

    #[inline(always)]
    fn narrow(self, first: __m512, second: __m512) -> __m512 {
        if !BF16 {
            return narrow_by_lanes(self, first, second);
        }
        // SAFETY: `self` proves that the CPU has the instruction, and both types are 64 plain bytes.
        unsafe { transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(second, first)) }
    }

    #[inline(always)]
    fn dot_bf16(self, sums: __m512, a: __m512, b: __m512) -> __m512 {
        if !BF16 {
            return dot_by_widening(self, sums, a, b);
        }
        // SAFETY: as in `narrow`.
        unsafe { _mm512_dpbf16_ps(sums, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b)) }
    }
}
