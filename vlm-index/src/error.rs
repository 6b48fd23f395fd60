use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

/// An index that cannot be used, or something that does not fit in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no index at the path.
    #[error("{} is not an index; give the folder that `vlm index` wrote, or make one there", .0.display())]
    Absent(PathBuf),
    /// Another writer has it.
    #[error("{} is being changed by another writer; wait for that to end, and try again", .0.display())]
    Busy(PathBuf),
    /// Anything else.
    #[error("{}: {problem}", path.display())]
    Store {
        /// The index.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// [`Error::Store`] for the index at `path`.
    pub fn in_store(path: &Path, problem: impl Into<String>) -> Self {
        Self::Store { path: path.into(), problem: problem.into() }
    }

    pub(crate) fn of_system(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| {
            Self::in_store(path, format!("cannot be written ({cause}); check its permissions and the disk's space"))
        }
    }

    pub(crate) fn of_sqlite(path: &Path) -> impl Fn(rusqlite::Error) -> Self {
        move |cause| {
            let remedy = match cause.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => return Self::Busy(path.into()),
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                    "free some space, or check the disk, and try again; what was committed is kept"
                }
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                    "check its permissions; on a read-only disk it needs its -wal and -shm files"
                }
                Some(ErrorCode::TooBig) => "store less metadata",
                _ => "it is damaged, so restore it from a copy, or delete it and index again",
            };
            Self::in_store(path, format!("{cause}; {remedy}"))
        }
    }
}
