use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use burn::tensor::Tensor;
use vlm_core::{Error, Result};

/// FreeVA's ways to make one sequence of a video's frames, with which an image model answers about videos untrained.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aggregation {
    /// S1: each token's mean over the frames.
    OverFrames,
    /// S2: each frame's mean token.
    OverPatches,
    /// S3: S2's tokens, then S1's.
    Both,
    /// D1: every token, frame after frame.
    Dense,
    /// D2: as D1, with each run of `stride` tokens in a frame pooled into one. What is left over is dropped.
    Pooled {
        /// The length of a run.
        stride: NonZeroUsize,
        /// Whether a channel takes its mean in the run, and not its largest value.
        mean: bool,
    },
}

impl Aggregation {
    /// D2 as published: the larger of each two neighbours.
    pub const D2: Self = Self::Pooled { stride: NonZeroUsize::new(2).unwrap(), mean: false };

    /// S1, S2, S3, D1 and D2.
    pub const PUBLISHED: [Self; 5] = [Self::OverFrames, Self::OverPatches, Self::Both, Self::Dense, Self::D2];

    /// How many tokens it makes of `frames` that have `tokens` each.
    pub fn length(self, frames: usize, tokens: usize) -> usize {
        match self {
            Self::OverFrames => tokens,
            Self::OverPatches => frames,
            Self::Both => frames + tokens,
            Self::Dense => frames * tokens,
            Self::Pooled { stride, .. } => frames * (tokens / stride),
        }
    }

    /// `[frames, tokens, width]` to `[length, width]`.
    ///
    /// # Errors
    ///
    /// If the stride is longer than a frame.
    pub fn apply(self, x: Tensor<3>) -> Result<Tensor<2>> {
        let [frames, tokens, width] = x.dims();
        Ok(match self {
            Self::OverFrames => x.mean_dim(0).squeeze_dim(0),
            Self::OverPatches => x.mean_dim(1).squeeze_dim(1),
            Self::Both => Tensor::cat(vec![Self::OverPatches.apply(x.clone())?, Self::OverFrames.apply(x)?], 0),
            Self::Dense => x.flatten(0, 1),
            Self::Pooled { stride, mean } => {
                Error::check_range("stride", stride.get(), 1..=tokens)?;
                let (kept, stride) = (tokens / stride, stride.get());
                let runs = x.narrow(1, 0, kept * stride).reshape([frames * kept, stride, width]);
                if mean { runs.mean_dim(1) } else { runs.max_dim(1) }.squeeze_dim(1)
            }
        })
    }
}

const NAMES: [&str; 5] = ["s1", "s2", "s3", "d1", "d2"];

/// `s1`, `s2`, `s3`, `d1` or `d2`; any other pooling is `max:STRIDE` or `mean:STRIDE`.
impl fmt::Display for Aggregation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Pooled { stride, mean } if *self != Self::D2 => {
                f.pad(&format!("{}:{stride}", if mean { "mean" } else { "max" }))
            }
            _ => f.pad(Self::PUBLISHED.iter().position(|known| known == self).map_or("", |at| NAMES[at])),
        }
    }
}

impl FromStr for Aggregation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pooled = text.split_once(':').filter(|(kind, _)| ["max", "mean"].contains(kind));
        let pooled =
            pooled.and_then(|(kind, stride)| Some(Self::Pooled { stride: stride.parse().ok()?, mean: kind == "mean" }));
        let named = NAMES.iter().position(|name| name.eq_ignore_ascii_case(text.trim())).map(|at| Self::PUBLISHED[at]);
        named.or(pooled).ok_or_else(|| {
            Error::Input(format!("{text:?} is no aggregation; use s1, s2, s3, d1, d2, max:STRIDE or mean:STRIDE"))
        })
    }
}
