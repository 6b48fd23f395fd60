//! The cache's layout, which is the Python client's:
//!
//! ```text
//! models--OWNER--NAME/blobs/HASH              a file's content
//! models--OWNER--NAME/snapshots/COMMIT/FILE   a link to its blob
//! models--OWNER--NAME/refs/REVISION           the commit of a branch or tag
//! models--OWNER--NAME/.no_exist/COMMIT/FILE   notes that the commit has no such file
//! .locks/models--OWNER--NAME/HASH.lock        held while that blob is written
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use vlm_data::files::{folder_of, write_atomically};

/// One model's part of the cache.
#[derive(Debug)]
pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, model: &str) -> Self {
        Self { folder: root.join(format!("models--{}", model.replace('/', "--"))) }
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub fn commit_of(&self, revision: &str) -> Option<String> {
        let commit = fs::read_to_string(self.folder.join("refs").join(revision)).ok()?;
        is_commit(commit.trim()).then(|| commit.trim().into())
    }

    pub fn set_commit(&self, revision: &str, commit: &str) {
        note(&self.folder.join("refs").join(revision), commit);
    }
}

#[cfg(feature = "hub")]
impl Cache {
    pub fn is_known_absent(&self, commit: &str, file: &str) -> bool {
        self.absence(commit, file).exists()
    }

    pub fn set_absent(&self, commit: &str, file: &str) {
        note(&self.absence(commit, file), "");
    }

    fn absence(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }

    /// Waits until no other process is writing this blob, and gives its path and the lock.
    pub fn lock_blob(&self, hash: &str) -> std::io::Result<(PathBuf, fs::File)> {
        let locks = folder_of(&self.folder).join(".locks").join(self.folder.file_name().unwrap_or_default());
        let blobs = self.folder.join("blobs");
        fs::create_dir_all(&locks)?;
        fs::create_dir_all(&blobs)?;
        let lock = fs::File::create(locks.join(format!("{hash}.lock")))?;
        lock.lock()?;
        Ok((blobs.join(hash), lock))
    }

    /// Makes a blob appear as `file` in a snapshot. The blob's lock must be held.
    pub fn link(&self, hash: &str, commit: &str, file: &str) -> std::io::Result<PathBuf> {
        let path = self.snapshot(commit).join(file);
        if path.is_file() {
            return Ok(path);
        }
        fs::create_dir_all(folder_of(&path))?;
        if path.is_symlink() {
            fs::remove_file(&path)?;
        }
        #[cfg(unix)]
        {
            let blob = format!("{}blobs/{hash}", "../".repeat(2 + file.matches('/').count()));
            if std::os::unix::fs::symlink(blob, &path).is_ok() {
                return Ok(path);
            }
        }
        // Where links cannot be made, the Python client too keeps the file itself in the snapshot.
        fs::rename(self.folder.join("blobs").join(hash), &path).map(|()| path)
    }
}

pub(super) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A note only saves a later request, so a read-only cache is no failure.
fn note(path: &Path, content: &str) {
    if fs::create_dir_all(folder_of(path)).is_ok() {
        write_atomically(path, |file| file.write_all(content.as_bytes())).ok();
    }
}
