//! The approximate index of a large store: usearch's HNSW graph over the vectors up to some id, in a file beside the database.
//!
//! The database stays the only truth. The graph names candidates, which are then scored exactly, and it can always be made again.

mod build;
mod quantizer;

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use build::Builder;
use memmap2::Mmap;
use quantizer::Quantizer;
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::xxh3_64;

use crate::item::decode;
use crate::store::locked;

const FILE_PREFIX: &str = "graph-";

/// What the database says of its graph.
#[derive(Debug, Clone)]
pub(crate) struct Record {
    /// Of the file's bytes.
    pub hash: String,
    /// The id of the last vector in it.
    pub last: i64,
    /// The index's count of removals when it was begun.
    removals: i64,
    quantizer: Quantizer,
}

impl Record {
    pub fn read(database: &Connection, width: usize) -> rusqlite::Result<Option<Self>> {
        let mut query = database.prepare_cached("SELECT hash, last, removals, scale, centre FROM graph")?;
        let record = query.query_one([], |row| {
            let quantizer = Quantizer { scale: row.get(3)?, centre: decode(row, 4, width)?.collect() };
            Ok(Self { hash: row.get(0)?, last: row.get(1)?, removals: row.get(2)?, quantizer })
        });
        record.optional()
    }

    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{FILE_PREFIX}{}.usearch", self.hash))
    }

    /// The file, unless it is missing or damaged. usearch trusts what it is given.
    #[allow(unsafe_code, reason = "mapping a file")]
    fn map(&self, folder: &Path) -> Option<Mmap> {
        // SAFETY: a graph's file is written under another name, and never again.
        let bytes = unsafe { Mmap::map(&File::open(self.path(folder)).ok()?) }.ok()?;
        if hash(&bytes) != self.hash {
            // The next write then makes it again.
            fs::remove_file(self.path(folder)).ok();
            return None;
        }
        Some(bytes)
    }
}

/// On one thread: searches hash under a lock, and a rayon worker that waits may take up another search.
fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

fn empty_index(width: usize) -> Result<usearch::Index, String> {
    let options = usearch::IndexOptions {
        dimensions: width,
        metric: usearch::MetricKind::L2sq,
        quantization: usearch::ScalarKind::I8,
        connectivity: 24,
        expansion_add: 100,
        ..Default::default()
    };
    usearch::Index::new(&options).map_err(|cause| cause.to_string())
}

/// A graph that is searched in its file, whose pages all processes share.
pub(crate) struct Graph {
    /// It comes before the bytes that it points into, and so is dropped before them.
    index: usearch::Index,
    _bytes: Mmap,
    pub record: Record,
    /// usearch refuses more searches at once than it has room for.
    turns: Vec<Mutex<()>>,
    searches: AtomicUsize,
}

impl Graph {
    #[allow(unsafe_code, reason = "usearch borrows the file's bytes")]
    pub fn open(folder: &Path, record: Record) -> Option<Self> {
        let (bytes, index) = (record.map(folder)?, empty_index(record.quantizer.centre.len()).ok()?);
        // SAFETY: the bytes are those that usearch wrote, and they outlive the index.
        unsafe { index.view_from_buffer(&bytes) }.ok()?;
        // Links by distance leave no vector out of reach, as links by inner product do those near the centre. Walks follow the true score.
        index.change_metric_kind(usearch::MetricKind::IP).ok()?;
        let turns = (0..build::cores()).map(|_| Mutex::default()).collect();
        Some(Self { index, _bytes: bytes, record, turns, searches: AtomicUsize::new(0) })
    }

    /// The ids of the best `count` vectors met in a walk that keeps the best `breadth` in view.
    pub fn nearest(&self, query: &[f32], count: usize, breadth: usize) -> Option<impl Iterator<Item = i64>> {
        let _turn = locked(&self.turns[self.searches.fetch_add(1, Ordering::Relaxed) % self.turns.len()]);
        let found = self.index.search(&quantizer::direction(query), breadth).ok()?;
        Some(found.keys.into_iter().take(count).map(|key| key as i64))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Graph").field("hash", &self.record.hash).finish_non_exhaustive()
    }
}
