use std::path::{Path, PathBuf};

/// Why training stopped. The model is then as the last good step left it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or the model did not take a batch.
    #[error(transparent)]
    Model(#[from] vlm_core::Error),
    /// Every parameter that the loss uses is frozen.
    #[error("the model has nothing to train; do not freeze all of it")]
    NothingToTrain,
    /// The model was packed for inference.
    #[error("the model's weights were rounded to bf16; train it before packing it")]
    Rounded,
    /// The loss or its gradient is not finite.
    #[error("the {what} is not finite at step {step}; check the inputs, or start again with a lower learning rate")]
    NotFinite {
        /// The objective's loss, or the gradient.
        what: String,
        /// The step, counted from 1.
        step: usize,
    },
    /// A checkpoint, or a folder, cannot be used.
    #[error("{} {problem}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong and what to do, worded to follow the name.
        problem: String,
    },
    /// A step was asked for after the schedule's last.
    #[error("all {0} steps are done, and the learning rate has reached zero; set more `steps`")]
    Finished(usize),
    /// The batches ended before the schedule did.
    #[error("the batches ran out after {done} of {steps} steps; repeat them, or set fewer `steps`")]
    OutOfBatches {
        /// The steps that were taken.
        done: usize,
        /// The steps that were planned.
        steps: usize,
    },
}

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Into<String>) -> Self {
        Self::File { path: path.into(), problem: problem.into() }
    }
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
