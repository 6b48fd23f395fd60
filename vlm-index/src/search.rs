use std::fmt;
use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension};
use vlm_kernels::Isa;

use crate::graph::Graph;
use crate::item::decode;
use crate::ranking::{accepted_vectors, rank};
use crate::resident::{Candidate, Resident};
use crate::store::locked;
use crate::{Item, Result, Store};

/// A walk in the graph keeps this many vectors in view for each that it names.
const BREADTH: usize = 16;
/// A text lies far from all pictures, and its best ones are scattered, so even the shortest walk must be broad.
const LEAST_BREADTH: usize = 3072;
/// How many vectors a walk names at least, and at most. Beyond that, reading them all is about as quick.
const NAMED: RangeInclusive<usize> = 32..=4096;

type Filter<'a> = dyn Fn(&Item) -> bool + Sync + 'a;

/// What a search is to give.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub(crate) top: usize,
    is_exact: bool,
    filter: Option<&'a Filter<'a>>,
}

impl<'a> Search<'a> {
    /// The best `count` items.
    pub fn top(count: usize) -> Self {
        Self { top: count, is_exact: false, filter: None }
    }

    /// The best of those that `filter` accepts.
    #[must_use]
    pub fn among(self, filter: &'a Filter<'a>) -> Self {
        Self { filter: Some(filter), ..self }
    }

    /// Scores every vector, even in an index so large that it has a graph.
    #[must_use]
    pub fn exact(self) -> Self {
        Self { is_exact: true, ..self }
    }

    pub(crate) fn accepts(&self, item: &Item) -> bool {
        self.filter.is_none_or(|filter| filter(item))
    }
}

impl fmt::Debug for Search<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Search").field("top", &self.top).finish_non_exhaustive()
    }
}

/// An item that a search found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// Its id and metadata.
    pub item: Item,
    /// The query's inner product with its best part.
    pub score: f32,
    /// That part's place among the item's.
    pub part: usize,
    /// That part's moment in a video, in seconds.
    pub time: Option<f64>,
}

impl Store {
    /// The best items for `query`, the best first, and equal ones in order of id. It sees the index as one commit left it.
    ///
    /// Scores are exact. So is the choice of items, unless the index has a [graph](Self::with_graph_from), which may miss a few.
    ///
    /// The first search reads the vectors that are in no graph into memory, and later ones only what has changed. It uses the current rayon pool.
    ///
    /// # Errors
    ///
    /// If the index cannot be read, or `query` is not finite or has another width than its vectors.
    pub fn search(&self, query: &[f32], search: Search) -> Result<Vec<Hit>> {
        self.read(|database| {
            // The transaction begins under the lock, so that the vectors are never newer than what it sees.
            let (database, mut shared) = (database.transaction()?, locked(&self.resident));
            let resident = shared.refresh(&database, &self.folder).map(|()| shared.clone())?;
            drop(shared);
            match resident.width {
                Some(width) if width != query.len() || !query.iter().all(|value| value.is_finite()) => Ok(Err(
                    self.error(format!("the query is not {width} finite values; embed it with the index's model"))
                )),
                _ => find(&database, &resident, query, search).map(Ok),
            }
        })?
    }

    /// Reads the vectors into memory now, so that the first search need not.
    ///
    /// # Errors
    ///
    /// If the index cannot be read.
    pub fn warm_up(&self) -> Result<()> {
        self.read(|database| {
            let database = database.transaction()?;
            locked(&self.resident).refresh(&database, &self.folder)
        })
    }

    /// Whether searches go through a graph, and so may miss a few items.
    ///
    /// # Errors
    ///
    /// As [`warm_up`](Self::warm_up), which it calls.
    pub fn is_approximate(&self) -> Result<bool> {
        self.warm_up().map(|()| locked(&self.resident).graph.is_some())
    }
}

fn find(database: &Connection, resident: &Resident, query: &[f32], search: Search) -> rusqlite::Result<Vec<Hit>> {
    let mut candidates = resident.score(query);
    if let Some(graph) = &resident.graph {
        if !search.is_exact
            && let Some(hits) = walk(database, graph, &candidates, query, search)?
        {
            return Ok(hits);
        }
        let mut linked: Vec<i64> = match search.filter {
            Some(_) => accepted_vectors(database, search)?.into_iter().filter(|&id| id <= graph.record.last).collect(),
            None => (1..=graph.record.last).collect(),
        };
        linked.sort_unstable();
        candidates.extend(score_stored(database, linked.into_iter(), query)?);
    }
    rank(database, candidates, search)
}

/// Asks the graph for ever more vectors, until enough of their items pass the filter. `None` if that would take too many.
fn walk(
    database: &Connection,
    graph: &Graph,
    newer: &[Candidate],
    query: &[f32],
    search: Search,
) -> rusqlite::Result<Option<Vec<Hit>>> {
    let mut count = search.top.saturating_mul(3).max(*NAMED.start());
    while NAMED.contains(&count) {
        let Some(named) = graph.nearest(query, count, LEAST_BREADTH.max(count * BREADTH)) else { break };
        let mut candidates = score_stored(database, named, query)?;
        // Below the worst that it has named, the graph may hold better vectors than the newer ones.
        let floor = candidates.iter().map(|&(score, _)| score).fold(f32::INFINITY, f32::min);
        candidates.extend(newer.iter().filter(|&&(score, _)| score >= floor));
        let hits = rank(database, candidates, search)?;
        if hits.len() == search.top {
            return Ok(Some(hits));
        }
        count *= 4;
    }
    Ok(None)
}

/// Those of the vectors that still exist.
fn score_stored(
    database: &Connection,
    ids: impl Iterator<Item = i64>,
    query: &[f32],
) -> rusqlite::Result<Vec<Candidate>> {
    let mut lookup = database.prepare_cached("SELECT vector FROM vectors WHERE id = ?")?;
    let score = |row: &rusqlite::Row| {
        Ok(vlm_kernels::inner_products(Isa::best(), &decode(row, 0, query.len())?.collect::<Vec<_>>(), query)[0])
    };
    ids.filter_map(|id| lookup.query_one([id], score).map(|score| (score, id)).optional().transpose()).collect()
}
