//! What the layers and a training loop share.

mod dropout;
mod gradients;
mod outputs;

use std::cell::RefCell;
use std::sync::Arc;

use dropout::Noise;
pub(crate) use dropout::dropout;
pub use gradients::{GradientSums, accumulate};
pub use outputs::{FrozenOutputs, FrozenPart};
pub use vlm_kernels::Hoard;

use crate::Precision;

thread_local! {
    static CURRENT: RefCell<Option<Training>> = const { RefCell::new(None) };
}

/// How the shared layers work while [`run`](Self::run) lasts, on its thread. A part that is built from them needs no code for it.
///
/// Outside it, autodiff multiplies in f32, stores every activation, and drops nothing out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Training {
    /// The numbers that products multiply. Weights, sums and gradients stay f32.
    pub precision: Precision,
    /// Whether each block keeps only its input, and is run again in the backward pass.
    pub recompute: bool,
    /// Where the outputs of frozen encoders are kept.
    pub frozen: Option<Arc<FrozenOutputs>>,
    noise: Option<Noise>,
}

impl Default for Training {
    fn default() -> Self {
        Self { precision: Precision::F32, recompute: false, frozen: None, noise: None }
    }
}

impl Training {
    /// The one that is running, or else the default.
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_default()
    }

    pub(crate) fn is_running() -> bool {
        CURRENT.with_borrow(Option::is_some)
    }

    /// Turns dropout on, or with `None`, off.
    #[must_use]
    pub fn with_dropout_seed(self, seed: Option<u64>) -> Self {
        Self { noise: seed.map(Noise::new), ..self }
    }

    /// For a pass over `count` of a step's samples, from number `first` on. A sample then loses the same values to
    /// dropout however the step is divided, and however often the pass is repeated.
    #[must_use]
    pub fn for_samples(self, first: usize, count: usize) -> Self {
        Self { noise: self.noise.map(|noise| noise.for_samples(first, count)), ..self }
    }

    /// Runs `work` with these settings.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Training>);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }

        let _outer = Restore(CURRENT.replace(Some(self)));
        work()
    }
}
