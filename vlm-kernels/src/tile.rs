//! The innermost product, with its sums in registers.

use std::ops::Range;

use crate::format::Encoding;
use crate::simd::Simd;

/// The tallest tile of any instruction set.
pub(crate) const MAX_ROWS: usize = 14;
/// The f32 values in a cache line.
pub(crate) const LINE: usize = 16;
/// How far ahead the left operand is fetched.
const CHUNKS_AHEAD: usize = 3;
/// How far ahead what streams from main memory is fetched.
pub(crate) const WORDS_AHEAD: usize = 1024;

/// Divides `0..total` into `parts` ranges of nearly equal length, so that none is too short to run well.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub total: usize,
    pub parts: usize,
}

impl Split {
    /// The fewest parts of at most `limit` each.
    pub fn at_most(limit: usize, total: usize) -> Self {
        Self { total, parts: total.div_ceil(limit) }
    }

    #[inline(always)]
    pub fn start(self, part: usize) -> usize {
        part * self.total / self.parts
    }

    #[inline(always)]
    pub fn range(self, part: usize) -> Range<usize> {
        self.start(part)..self.start(part + 1)
    }
}

/// One packed tile times one packed panel, over as many chunks as both have.
pub(crate) struct Product<'a> {
    pub rows: usize,
    pub left: &'a [f32],
    pub right: &'a [f32],
    /// Gets `rows` rows of two vectors, `stride` apart.
    pub sums: &'a mut [f32],
    pub stride: usize,
    /// Whether to go on from what `sums` holds, and not from zero.
    pub resume: bool,
    /// Memory to bring into the cache meanwhile, a little with each chunk.
    pub upcoming: &'a [f32],
}

impl Product<'_> {
    /// For a panel that is in the cache.
    pub fn run<S: Simd, E: Encoding>(&mut self, simd: S) {
        self.by_height::<S, E, E, false>(simd);
    }

    /// For a panel that only this tile reads, so that memory sets the pace. It is stored as `W`, which is `E` or is widened to it.
    pub fn stream<S: Simd, E: Encoding, W: Encoding>(&mut self, simd: S) {
        self.by_height::<S, E, W, true>(simd);
    }

    #[inline(never)]
    fn by_height<S: Simd, E: Encoding, W: Encoding, const STREAMS: bool>(&mut self, simd: S) {
        macro_rules! by_height {
            ($($rows:literal)*) => {
                match self.rows {
                    $($rows if $rows <= E::tile_rows::<S>() => simd.vectorize(#[inline(always)] || self.multiply::<S, E, W, STREAMS, $rows>(simd)),)*
                    rows => unreachable!("no tile has {rows} rows"),
                }
            };
        }
        by_height!(1 2 3 4 5 6 7 8 9 10 11 12 13 14);
    }

    #[inline(always)]
    fn multiply<S: Simd, E: Encoding, W: Encoding, const STREAMS: bool, const ROWS: usize>(&mut self, simd: S) {
        let (lanes, parts) = (S::LANES, W::PER_WORD / E::PER_WORD);
        let mut sums = [[simd.splat(0.0); 2]; ROWS];
        if self.resume {
            for (row, sums) in sums.iter_mut().enumerate() {
                let stored = &self.sums[row * self.stride..][..2 * lanes];
                *sums = [simd.load(stored), simd.load(&stored[lanes..])];
            }
        }

        let chunks =
            self.left.chunks_exact(E::tile_rows::<S>() * lanes).zip(self.right.chunks_exact(2 * lanes * lanes / parts));
        let lines_per_chunk = self.upcoming.len().div_ceil(LINE * chunks.len().max(1));
        let mut fetched = 0;
        for (left, right) in chunks {
            let goal = (fetched + lines_per_chunk * LINE).min(self.upcoming.len());
            while fetched < goal {
                simd.prefetch(&self.upcoming[fetched]);
                fetched += LINE;
            }
            // Another core may have packed the tile, and its lines then come too slowly for the hardware's own guesses.
            let ahead = left.as_ptr().wrapping_add(CHUNKS_AHEAD * left.len());
            for (stored, right) in right.chunks_exact(2 * lanes).enumerate() {
                if STREAMS {
                    for line in 0..right.len().div_ceil(LINE) {
                        simd.prefetch_once(right.as_ptr().wrapping_add(WORDS_AHEAD + line * LINE));
                    }
                }
                for part in 0..parts {
                    let word = stored * parts + part;
                    if !STREAMS {
                        simd.prefetch_near(ahead.wrapping_add(word * lanes));
                    }
                    let mut right = [simd.load(right), simd.load(&right[lanes..])];
                    if parts > 1 {
                        right = [W::widen(simd, right[0], part), W::widen(simd, right[1], part)];
                    }
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let left = simd.splat(left[row * lanes + word]);
                        *sums = [E::dot(simd, sums[0], left, right[0]), E::dot(simd, sums[1], left, right[1])];
                    }
                }
            }
        }

        // A copy, so that the bounds checks below cannot force the sums out of their registers above.
        let finished = sums;
        for (row, sums) in finished.iter().enumerate() {
            let stored = &mut self.sums[row * self.stride..][..2 * lanes];
            simd.store(sums[0], stored);
            simd.store(sums[1], &mut stored[lanes..]);
        }
    }
}
