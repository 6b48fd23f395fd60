use crate::simd::Simd;

/// The numbers that a product multiplies. Its sums, inputs and outputs are always f32.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The operands as they are.
    F32,
    /// The operands rounded to bfloat16.
    Bf16,
}

/// How a [`Format`] fills the 32-bit words of a packed operand. Words are held as f32, whatever is in them.
pub(crate) trait Encoding {
    /// Neighbours along the summed axis that share a word.
    const PER_WORD: usize;

    fn tile_rows<S: Simd>() -> usize;

    /// One vector of words from `PER_WORD` consecutive vectors of values; any further one is not read.
    fn join<S: Simd>(simd: S, values: [S::Vector; 2]) -> S::Vector;

    /// As [`join`](Self::join), where a word's values stand in the same lane of each vector.
    fn join_lanes<S: Simd>(simd: S, values: [S::Vector; 2]) -> S::Vector;

    /// Value `index` of each word, as an f32.
    fn widen<S: Simd>(simd: S, words: S::Vector, index: usize) -> S::Vector;

    /// Value `index` of a word.
    fn decode(word: f32, index: usize) -> f32;

    /// The word with another value at `index`.
    fn replace(word: f32, index: usize, value: f32) -> f32;

    /// Adds to each sum the products of its lane's two words.
    fn dot<S: Simd>(simd: S, sums: S::Vector, a: S::Vector, b: S::Vector) -> S::Vector;

    /// The values that fill one vector of words.
    #[inline(always)]
    fn chunk<S: Simd>() -> usize {
        S::LANES * Self::PER_WORD
    }

    /// The words for `values` values, in whole vectors.
    #[inline(always)]
    fn words<S: Simd>(values: usize) -> usize {
        values.div_ceil(Self::chunk::<S>()) * S::LANES
    }

    /// One vector of words from the start of `values`; zeros stand for any that are missing.
    #[inline(always)]
    fn encode<S: Simd>(simd: S, values: &[f32]) -> S::Vector {
        Self::join(simd, [simd.load(values), simd.load(&values[S::LANES.min(values.len())..])])
    }
}

pub(crate) struct F32;

impl Encoding for F32 {
    const PER_WORD: usize = 1;

    #[inline(always)]
    fn tile_rows<S: Simd>() -> usize {
        S::TILE_ROWS
    }

    #[inline(always)]
    fn join<S: Simd>(_: S, [values, _]: [S::Vector; 2]) -> S::Vector {
        values
    }

    #[inline(always)]
    fn join_lanes<S: Simd>(_: S, [values, _]: [S::Vector; 2]) -> S::Vector {
        values
    }

    #[inline(always)]
    fn widen<S: Simd>(_: S, words: S::Vector, _: usize) -> S::Vector {
        words
    }

    fn decode(word: f32, _: usize) -> f32 {
        word
    }

    fn replace(_: f32, _: usize, value: f32) -> f32 {
        value
    }

    #[inline(always)]
    fn dot<S: Simd>(simd: S, sums: S::Vector, a: S::Vector, b: S::Vector) -> S::Vector {
        simd.mul_add(a, b, sums)
    }
}

pub(crate) struct Bf16;

impl Encoding for Bf16 {
    const PER_WORD: usize = 2;

    #[inline(always)]
    fn tile_rows<S: Simd>() -> usize {
        S::BF16_TILE_ROWS
    }

    #[inline(always)]
    fn join<S: Simd>(simd: S, [first, second]: [S::Vector; 2]) -> S::Vector {
        simd.narrow(first, second)
    }

    #[inline(always)]
    fn join_lanes<S: Simd>(simd: S, [first, second]: [S::Vector; 2]) -> S::Vector {
        Self::join(simd, simd.zip(first, second))
    }

    #[inline(always)]
    fn widen<S: Simd>(simd: S, words: S::Vector, index: usize) -> S::Vector {
        if index == 0 { simd.shift_left(words, 16) } else { simd.keep_bits(words, 0xFFFF_0000) }
    }

    fn decode(word: f32, index: usize) -> f32 {
        f32::from_bits(word.to_bits() >> (16 * index) << 16)
    }

    fn replace(word: f32, index: usize, value: f32) -> f32 {
        let bits = u32::from(half::bf16::from_f32(value).to_bits());
        f32::from_bits(word.to_bits() & 0xFFFF_0000_u32 >> (16 * index) | bits << (16 * index))
    }

    #[inline(always)]
    fn dot<S: Simd>(simd: S, sums: S::Vector, a: S::Vector, b: S::Vector) -> S::Vector {
        simd.dot_bf16(sums, a, b)
    }
}
