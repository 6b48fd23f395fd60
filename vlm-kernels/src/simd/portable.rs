use std::array::from_fn;

use super::Simd;

/// Plain Rust over arrays of `N` lanes, which the compiler vectorises for its target.
///
/// With 4 lanes it serves any CPU. With 16 it models AVX-512's layout, so that can be tested anywhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Portable<const N: usize>;

macro_rules! lane_wise {
    ($($name:ident: |$a:ident, $b:ident| $result:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, mut first: [f32; N], second: [f32; N]) -> [f32; N] {
            for lane in 0..N {
                let ($a, $b) = (first[lane], second[lane]);
                first[lane] = $result;
            }
            first
        }
    )*};
}

impl<const N: usize> Simd for Portable<N> {
    type Vector = [f32; N];
    const LANES: usize = N;
    const TILE_ROWS: usize = if N == 16 { 14 } else { 4 };
    const BF16_TILE_ROWS: usize = Self::TILE_ROWS;

    #[inline(never)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> [f32; N] {
        [value; N]
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> [f32; N] {
        values.first_chunk().copied().unwrap_or_else(|| from_fn(|lane| values.get(lane).copied().unwrap_or(0.0)))
    }

    #[inline(always)]
    fn store(self, vector: [f32; N], out: &mut [f32]) {
        match out.first_chunk_mut() {
            Some(out) => *out = vector,
            None => out.copy_from_slice(&vector[..out.len()]),
        }
    }

    lane_wise! {
        add: |a, b| a + b;
        sub: |a, b| a - b;
        mul: |a, b| a * b;
        div: |a, b| a / b;
        min: |a, b| if a < b { a } else { b };
        max: |a, b| if a > b { a } else { b };
    }

    #[inline(always)]
    fn mul_add(self, a: [f32; N], b: [f32; N], c: [f32; N]) -> [f32; N] {
        // `f32::mul_add` would be a slow library call on a target that lacks the instruction.
        self.add(self.mul(a, b), c)
    }

    #[inline(always)]
    fn shift_left(self, a: [f32; N], bits: u32) -> [f32; N] {
        a.map(|word| f32::from_bits(word.to_bits() << bits))
    }

    #[inline(always)]
    fn keep_bits(self, a: [f32; N], mask: u32) -> [f32; N] {
        a.map(|word| f32::from_bits(word.to_bits() & mask))
    }

    #[inline(always)]
    fn zip(self, a: [f32; N], b: [f32; N]) -> [[f32; N]; 2] {
        [0, N / 2].map(|start| from_fn(|lane| [a, b][lane % 2][start + lane / 2]))
    }
}
