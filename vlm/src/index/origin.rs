//! What tells whether a file has changed or moved.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

/// A file as it was when it was indexed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    pub stamp: Stamp,
    pub place: Place,
    /// A hash of its bytes.
    pub content: String,
}

/// While this stays the same, a file is not read again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub size: u64,
    modified: u64,
    /// Unlike the time of modification, a program that edits a file cannot put this back.
    changed: i64,
}

/// Which file or folder it is, whatever its name. Only Unix says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    pub drive: u64,
    pub node: u64,
}

/// Names drives by where they are mounted and when they were made. A device's number passes from one drive to the next.
#[derive(Debug, Default)]
pub(super) struct Drives(HashMap<PathBuf, u64>);

impl Drives {
    pub fn describe(&mut self, path: &Path) -> io::Result<(Stamp, Place)> {
        let file = path.metadata()?;
        let drive = self.of(if file.is_dir() { path } else { path.parent().unwrap_or(path) });
        let (changed, _, node) = unix_details(&file);
        Ok((Stamp { size: file.len(), modified: nanoseconds(file.modified()), changed }, Place { drive, node }))
    }

    /// That of `folder`, or of the nearest one above it that exists.
    pub fn of(&mut self, folder: &Path) -> u64 {
        *self.0.entry(folder.into()).or_insert_with(|| {
            let nearest = folder.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
            let folders: Vec<_> =
                nearest.ancestors().map_while(|folder| Some((folder, folder.metadata().ok()?))).collect();
            let mount =
                folders.iter().take_while(|(_, folder)| unix_details(folder).1 == unix_details(&folders[0].1).1).last();
            mount.map_or(0, |(path, top)| {
                xxh3_64_with_seed(path.as_os_str().as_encoded_bytes(), nanoseconds(top.created()))
            })
        })
    }
}

fn nanoseconds(time: io::Result<SystemTime>) -> u64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default().as_nanos() as u64
}

/// The time of its last change, its device and its inode.
#[cfg(unix)]
fn unix_details(file: &Metadata) -> (i64, u64, u64) {
    use std::os::unix::fs::MetadataExt;

    (file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec()), file.dev(), file.ino())
}

#[cfg(not(unix))]
fn unix_details(_: &Metadata) -> (i64, u64, u64) {
    (0, 0, 0)
}

pub(super) fn hash(path: &Path) -> vlm_data::Result<String> {
    let read = || {
        let (mut file, mut hasher) = (BufReader::with_capacity(1 << 18, File::open(path)?), Xxh3::new());
        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            hasher.update(bytes);
            file.consume(length);
        }
        io::Result::Ok(format!("{:032x}", hasher.digest128()))
    };
    read().map_err(vlm_data::Error::reading(path))
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}
