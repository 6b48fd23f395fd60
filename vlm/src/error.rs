/// Everything that can go wrong in this crate. Each message gives the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model cannot be fetched, loaded or saved.
    #[error(transparent)]
    Model(#[from] vlm_models::Error),
    /// A picture, text or other file cannot be used.
    #[error(transparent)]
    Data(#[from] vlm_data::Error),
    /// Parts do not fit together, or a batch does not fit them.
    #[error(transparent)]
    Core(#[from] vlm_core::Error),
    /// An index cannot be used.
    #[error(transparent)]
    Index(#[from] vlm_index::Error),
    /// Training stopped.
    #[error(transparent)]
    Train(#[from] vlm_train::Error),
    /// A part fails a [`check`](crate::check).
    #[error("{0}")]
    Check(String),
    /// The model failed on the batch that held this input.
    #[error("the model cannot run: {0}")]
    Run(String),
    /// The call needs a tower that is not loaded.
    #[error("the model has no tower for {0}; choose a model that has both towers, and load both")]
    MissingTower(&'static str),
    /// A dialogue leaves no room for an answer.
    #[error(
        "the prompt has {tokens} tokens, {visual_tokens} of them for pictures, and the model reads {context}; use fewer frames or pictures, no tiles, an aggregation that pools, or less text"
    )]
    Context {
        /// The prompt's tokens.
        tokens: usize,
        /// How many of those stand for pictures.
        visual_tokens: usize,
        /// The most that the model reads.
        context: usize,
    },
    /// A [`Judge`](crate::eval::video_qa::Judge) gave no usable verdict.
    #[error("the judge {name} failed: {problem}")]
    Judge {
        /// Its name.
        name: String,
        /// What went wrong.
        problem: String,
    },
    /// An argument makes no sense.
    #[error("{0}")]
    Argument(String),
    /// The worker threads cannot be started.
    #[error("cannot start the worker threads ({0}); ask for fewer")]
    Threads(String),
}

impl From<vlm_core::settings::Fault> for Error {
    fn from(fault: vlm_core::settings::Fault) -> Self {
        Self::Model(fault.into())
    }
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;
