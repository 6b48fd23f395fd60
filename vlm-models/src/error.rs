use std::path::{Path, PathBuf};

/// Why a model cannot be fetched, loaded or saved. No message holds an access token.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name is neither a folder nor of the Hub's form.
    #[error(
        "{0:?} is not a folder, nor a Hub name; give the model's folder, or a name such as google/siglip-base-patch16-224"
    )]
    Name(String),
    /// A file that the model needs does not exist.
    #[error("{model} has no {file}; {remedy}")]
    MissingFile {
        /// The model's name or folder.
        model: String,
        /// The file, or the files of which one would do.
        file: String,
        /// What to do.
        remedy: String,
    },
    /// The Hub did not deliver a file. The cache holds no part of it.
    #[error("cannot download {file} of {model}: {problem}")]
    Download {
        /// The model's name.
        model: String,
        /// The file.
        file: String,
        /// What happened, and what to do.
        problem: String,
    },
    /// The config names a kind of model that is not implemented.
    #[error("{}: the model type {model_type:?} is not supported here; use {supported}", path.display())]
    UnsupportedModel {
        /// The config file.
        path: PathBuf,
        /// Its `model_type`.
        model_type: String,
        /// What would load.
        supported: &'static str,
    },
    /// The model needs a tensor that the weights lack.
    #[error("{}: the tensor `{tensor}` is missing; check that config.json belongs with these weights", path.display())]
    MissingTensor {
        /// The weights' file or index.
        path: PathBuf,
        /// The tensor's name.
        tensor: String,
    },
    /// The weights hold tensors that the model has no place for.
    #[error("{}: the model does not use {}; check that config.json belongs with these weights", path.display(), first_few(tensors))]
    UnusedTensors {
        /// The weights' file or index.
        path: PathBuf,
        /// The tensors' names.
        tensors: Vec<String>,
    },
    /// A setting of a recipe is wrong.
    #[error(transparent)]
    Setting(#[from] vlm_core::settings::Fault),
    /// The model is not in a state to be saved.
    #[error("cannot save the model: {0}")]
    Save(String),
    /// A file cannot be read or written, or its content is wrong.
    #[error(transparent)]
    File(#[from] vlm_data::Error),
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn content(path: &Path, problem: impl Into<String>) -> Self {
        vlm_data::Error::content(path, problem).into()
    }

    /// For `map_err` where settings that were read from `path` turn out not to work.
    pub(crate) fn settings<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Self {
        |cause| Self::content(path, format!("{cause}; correct the file, or get a fresh copy"))
    }
}

fn first_few(names: &[String]) -> String {
    let (shown, rest) = names.split_at(names.len().min(4));
    let shown = shown.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if rest.is_empty() { shown } else { format!("{shown} and {} more tensors", rest.len()) }
}
