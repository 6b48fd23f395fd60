//! What tells whether a file has changed or moved.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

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
    pub device: u64,
    pub node: u64,
}

pub(super) fn describe(file: &Metadata) -> (Stamp, Place) {
    let modified = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let (changed, place) = cfg_select! {
        unix => {{
            use std::os::unix::fs::MetadataExt;
            (file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec()), Place { device: file.dev(), node: file.ino() })
        }}
        _ => { (0, Place::default()) }
    };
    (Stamp { size: file.len(), modified: modified.as_nanos() as u64, changed }, place)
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
