use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use rusqlite::Connection;
use vlm_kernels::Isa;

use crate::graph::{Graph, Record};
use crate::item::decode;

/// A block is copied when it grows while a search holds it.
const BLOCK_VECTORS: usize = 1024;

/// The graph, if there is one, and in memory all the vectors that come after it. A clone is a cheap snapshot.
///
/// Deleted ones stay until they are a quarter of all, so a search must look each candidate up.
#[derive(Debug, Clone, Default)]
pub(crate) struct Resident {
    pub graph: Option<Arc<Graph>>,
    /// The hash of the graph that was last tried, whether or not it opened.
    tried: Option<String>,
    blocks: Vec<Arc<Block>>,
    /// `None` until the index has had a vector.
    pub width: Option<usize>,
    /// The index's count of removals when these were first read.
    removals: i64,
}

#[derive(Debug, Clone)]
struct Block {
    ids: Vec<i64>,
    values: Vec<f32>,
}

/// A vector's score, and its row in the database.
pub(crate) type Candidate = (f32, i64);

impl Resident {
    /// Takes in what has been added since it was last called.
    pub fn refresh(&mut self, database: &Connection, folder: &Path) -> rusqlite::Result<()> {
        let (width, removals): (Option<u32>, i64) =
            database.prepare_cached("SELECT width, removals FROM state")?.query_one([], |row| row.try_into())?;
        let Some(width) = width.map(|width| width as usize) else { return Ok(()) };
        let record = Record::read(database, width)?;
        let tried = record.as_ref().map(|record| record.hash.clone());
        if (self.width, &self.tried) != (Some(width), &tried) {
            let graph = record.and_then(|record| Graph::open(folder, record)).map(Arc::new);
            *self = Self { graph, tried, blocks: Vec::new(), width: Some(width), removals };
        }
        let count: usize = self.blocks.iter().map(|block| block.ids.len()).sum();
        if removals.abs_diff(self.removals) > count as u64 / 4 {
            (self.blocks, self.removals) = (Vec::new(), removals);
        }

        let linked = self.graph.as_ref().map_or(0, |graph| graph.record.last);
        let last = self.blocks.last().and_then(|block| block.ids.last()).copied().unwrap_or(linked);
        let mut added = database.prepare_cached("SELECT id, vector FROM vectors WHERE id > ? ORDER BY id")?;
        let mut rows = added.query([last])?;
        while let Some(row) = rows.next()? {
            let (id, values) = (row.get(0)?, decode(row, 1, width)?);
            if self.blocks.last().is_none_or(|block| block.ids.len() == BLOCK_VECTORS) {
                self.blocks.push(Block { ids: Vec::new(), values: Vec::with_capacity(BLOCK_VECTORS * width) }.into());
            }
            let block = Arc::make_mut(self.blocks.last_mut().expect("one has been added"));
            block.ids.push(id);
            block.values.extend(values);
        }
        Ok(())
    }

    /// Every vector in memory, in rising order of row.
    pub fn score(&self, query: &[f32]) -> Vec<Candidate> {
        let score = |block: &Arc<Block>| {
            let scores = vlm_kernels::inner_products(Isa::best(), &block.values, query);
            scores.into_iter().zip(block.ids.iter().copied()).collect::<Vec<_>>()
        };
        self.blocks.par_iter().map(score).collect::<Vec<_>>().concat()
    }
}
