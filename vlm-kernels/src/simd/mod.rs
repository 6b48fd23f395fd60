//! The few vector operations that every kernel is written over.
//!
//! Code that is generic over [`Simd`] gets its instructions only by being inlined into
//! [`Simd::vectorize`]. So it is marked `#[inline(always)]`, and uses loops where a closure might
//! stay a call.

#![allow(unsafe_code, reason = "the intrinsics")]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// The most lanes that any instruction set has.
pub(crate) const MAX_LANES: usize = 16;

/// An instruction set. Holding a value proves that this CPU has it.
pub(crate) trait Simd: Copy + Send + Sync {
    /// `LANES` words, each an f32 or a pair of bf16.
    type Vector: Copy;
    const LANES: usize;
    /// The tallest tile, two vectors wide, whose f32 sums and operands fit in the registers.
    const TILE_ROWS: usize;
    /// The same for bf16. Emulating it takes more registers.
    const BF16_TILE_ROWS: usize;

    /// Runs `work` with this set's instructions enabled.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;

    fn splat(self, value: f32) -> Self::Vector;
    /// The first `LANES` values; zeros stand for any that are missing.
    fn load(self, values: &[f32]) -> Self::Vector;
    /// Writes as many lanes as fit.
    fn store(self, vector: Self::Vector, out: &mut [f32]);

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a × b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// NaN where `b` is.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// NaN where `b` is.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// Shifts each word's bits.
    fn shift_left(self, a: Self::Vector, bits: u32) -> Self::Vector;
    /// Keeps the bits of each word that are set in `mask`.
    fn keep_bits(self, a: Self::Vector, mask: u32) -> Self::Vector;
    /// `a₀ b₀ a₁ b₁ …`, across two vectors.
    fn zip(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];

    #[inline(always)]
    fn lanes(self, a: Self::Vector) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        self.store(a, &mut lanes);
        lanes
    }

    #[inline(always)]
    fn sum_lanes(self, a: Self::Vector) -> f32 {
        self.lanes(a)[..Self::LANES].iter().sum()
    }

    #[inline(always)]
    fn max_lane(self, a: Self::Vector) -> f32 {
        self.lanes(a)[..Self::LANES].iter().copied().fold(f32::NEG_INFINITY, f32::max)
    }

    /// Rounds the values of `first`, then of `second`, to bf16, two neighbours to a word.
    #[inline(always)]
    fn narrow(self, first: Self::Vector, second: Self::Vector) -> Self::Vector {
        narrow_by_lanes(self, first, second)
    }

    /// Adds to each sum the products of the two bf16 pairs in its lane.
    #[inline(always)]
    fn dot_bf16(self, sums: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        dot_by_widening(self, sums, a, b)
    }

    /// Starts to bring a line into the second-level cache. Any address will do, since nothing is read.
    #[inline(always)]
    fn prefetch(self, _address: *const f32) {}

    /// The same, into the first-level cache.
    #[inline(always)]
    fn prefetch_near(self, _address: *const f32) {}

    /// The same, for a line that is read once, and so should not push others out of the outer caches.
    #[inline(always)]
    fn prefetch_once(self, _address: *const f32) {}
}

#[inline(always)]
fn narrow_by_lanes<S: Simd>(simd: S, first: S::Vector, second: S::Vector) -> S::Vector {
    let mut values = [0.0; 2 * MAX_LANES];
    simd.store(first, &mut values);
    simd.store(second, &mut values[S::LANES..]);
    let mut words = [0.0; MAX_LANES];
    for (word, pair) in words[..S::LANES].iter_mut().zip(values.chunks_exact(2)) {
        let bits = |value| u32::from(half::bf16::from_f32(value).to_bits());
        *word = f32::from_bits(bits(pair[0]) | bits(pair[1]) << 16);
    }
    simd.load(&words)
}

#[inline(always)]
fn dot_by_widening<S: Simd>(simd: S, sums: S::Vector, a: S::Vector, b: S::Vector) -> S::Vector {
    let sums = simd.mul_add(simd.keep_bits(a, 0xFFFF_0000), simd.keep_bits(b, 0xFFFF_0000), sums);
    simd.mul_add(simd.shift_left(a, 16), simd.shift_left(b, 16), sums)
}

/// Implements methods as single expressions over intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: `self` proves that the CPU has the instructions. Those that touch memory
            // do so within a slice whose length the body checks, or under a mask made from it.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;
