use std::path::{Path, PathBuf};

/// A file or input that cannot be used. Each message names it, and gives the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused to read a file or folder.
    #[error("cannot read {}: {cause}; check the path and its permissions", path.display())]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// The system refused to write a file.
    #[error("cannot write {}: {cause}; check that its folder exists, is writable and has space", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: std::io::Error,
    },
    /// A file's content is not what its role requires.
    #[error("{}: {problem}", path.display())]
    Content {
        /// The file.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// A picture or text that was given in memory cannot be used.
    #[error("{0}")]
    Input(String),
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// For `map_err` on a read from `path`.
    pub fn reading(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |cause| Self::Read { path: path.into(), cause }
    }

    /// For `map_err` on a write to `path`.
    pub fn writing(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |cause| Self::Write { path: path.into(), cause }
    }

    /// For a file whose format is newer than this release.
    pub fn later_format(path: &Path, version: impl std::fmt::Display) -> Self {
        Self::content(path, format!("was saved in format {version}, by a later version of vlm; upgrade to read it"))
    }

    /// [`Error::Content`] for `path`.
    pub fn content(path: &Path, problem: impl Into<String>) -> Self {
        Self::Content { path: path.into(), problem: problem.into() }
    }
}
