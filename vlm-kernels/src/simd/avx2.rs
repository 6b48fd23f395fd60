use std::arch::x86_64::*;

use super::{Simd, intrinsics};

/// AVX2 with fused multiply-add.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }
}

#[target_feature(enable = "avx2,fma")]
fn enabled<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Selects the lanes below `count`.
#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

impl Simd for Avx2 {
    type Vector = __m256;
    const LANES: usize = 8;
    const TILE_ROWS: usize = 6;
    const BF16_TILE_ROWS: usize = 4;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves that the CPU has the instructions.
        unsafe { enabled(work) }
    }

    intrinsics! {
        fn splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn load(values: &[f32]) -> __m256 {
            match values.len() {
                8.. => _mm256_loadu_ps(values.as_ptr()),
                count => _mm256_maskload_ps(values.as_ptr(), first_lanes(count)),
            }
        }
        fn store(vector: __m256, out: &mut [f32]) {
            match out.len() {
                8.. => _mm256_storeu_ps(out.as_mut_ptr(), vector),
                count => _mm256_maskstore_ps(out.as_mut_ptr(), first_lanes(count), vector),
            }
        }
        fn add(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn sub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        fn mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn div(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
        fn min(a: __m256, b: __m256) -> __m256 { _mm256_min_ps(a, b) }
        fn max(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn shift_left(a: __m256, bits: u32) -> __m256 {
            _mm256_castsi256_ps(_mm256_sllv_epi32(_mm256_castps_si256(a), _mm256_set1_epi32(bits as i32)))
        }
        fn keep_bits(a: __m256, mask: u32) -> __m256 { _mm256_and_ps(a, _mm256_set1_ps(f32::from_bits(mask))) }
        fn zip(a: __m256, b: __m256) -> [__m256; 2] {
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
        }
        fn prefetch(address: *const f32) { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
        fn prefetch_near(address: *const f32) { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        fn prefetch_once(address: *const f32) { _mm_prefetch::<_MM_HINT_NTA>(address.cast()) }
    }
}
