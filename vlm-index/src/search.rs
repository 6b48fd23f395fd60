use std::collections::HashSet;
use std::fmt;

use rusqlite::{Connection, OptionalExtension};

use crate::resident::Candidate;
use crate::store::locked;
use crate::{Item, Result, Store};

/// Once a filter has turned down this many items, reading all in order is cheaper than looking up more.
const MOST_REJECTIONS: usize = 512;

type Filter<'a> = dyn Fn(&Item) -> bool + Sync + 'a;

/// What a search is to give.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    top: usize,
    filter: Option<&'a Filter<'a>>,
}

impl<'a> Search<'a> {
    /// The best `count` items.
    pub fn top(count: usize) -> Self {
        Self { top: count, filter: None }
    }

    /// The best of those that `filter` accepts.
    #[must_use]
    pub fn among(self, filter: &'a Filter<'a>) -> Self {
        Self { filter: Some(filter), ..self }
    }

    fn accepts(&self, item: &Item) -> bool {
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
    /// The best items for `query`, the best first, and equal ones in order of id. It is exact, and sees the index as one commit left it.
    ///
    /// The first search reads all vectors into memory, and later ones only what has changed. It uses the current rayon pool.
    ///
    /// # Errors
    ///
    /// If the index cannot be read, or `query` is not finite or has another width than its vectors.
    pub fn search(&self, query: &[f32], search: Search) -> Result<Vec<Hit>> {
        self.read(|database| {
            // The transaction begins under the lock, so that the vectors are never newer than what it sees.
            let (database, mut shared) = (database.transaction()?, locked(&self.resident));
            let resident = shared.refresh(&database).map(|()| shared.clone())?;
            drop(shared);
            match resident.width {
                Some(width) if width != query.len() || !query.iter().all(|value| value.is_finite()) => Ok(Err(
                    self.error(format!("the query is not {width} finite values; embed it with the index's model"))
                )),
                _ => rank(&database, resident.score(query), search).map(Ok),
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
            locked(&self.resident).refresh(&database)
        })
    }
}

/// Looks candidates up from the best down, sorting only as many as that takes.
fn rank(database: &Connection, mut candidates: Vec<Candidate>, search: Search) -> rusqlite::Result<Vec<Hit>> {
    let lookup =
        "SELECT key, metadata, item, part, time FROM vectors JOIN items ON items.id = item WHERE vectors.id = ?";
    let (mut lookup, mut hits, mut seen) = (database.prepare_cached(lookup)?, Vec::<Hit>::new(), HashSet::new());
    let (mut chunk, mut is_filtered) = (search.top.saturating_add(16), false);
    'chunks: while search.top > 0 && !candidates.is_empty() {
        if !is_filtered && seen.len() - hits.len() > MOST_REJECTIONS {
            let accepted = accepted_vectors(database, search)?;
            candidates.retain(|(_, vector)| accepted.contains(vector));
            is_filtered = true;
        }
        for (score, vector) in take_best(&mut candidates, chunk) {
            // Items that tie with the last one go on, so that their ids decide.
            if hits.get(search.top - 1).is_some_and(|last| score < last.score) {
                break 'chunks;
            }
            let found = lookup.query_one([vector], |row| {
                let hit = || {
                    Ok(Hit { item: Item::of_row(row)?, score, part: row.get::<_, u32>(3)? as usize, time: row.get(4)? })
                };
                seen.insert(row.get::<_, i64>(2)?).then(hit).transpose()
            });
            hits.extend(found.optional()?.flatten().filter(|hit| search.accepts(&hit.item)));
        }
        chunk = chunk.saturating_mul(4);
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.item.id.cmp(&b.item.id)));
    hits.truncate(search.top);
    Ok(hits)
}

/// Removes the `count` best, and gives them from the best down. Of equal ones, an item's earlier part comes first.
fn take_best(candidates: &mut Vec<Candidate>, count: usize) -> Vec<Candidate> {
    let worse = |a: &Candidate, b: &Candidate| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1));
    let rest = candidates.len().saturating_sub(count);
    if rest > 0 {
        candidates.select_nth_unstable_by(rest, worse);
    }
    let mut best = candidates.split_off(rest);
    best.sort_unstable_by(|a, b| worse(b, a));
    best
}

fn accepted_vectors(database: &Connection, search: Search) -> rusqlite::Result<HashSet<i64>> {
    let mut items = database.prepare_cached("SELECT key, metadata, id FROM items")?;
    let mut vectors_of = database.prepare_cached("SELECT id FROM vectors WHERE item = ?")?;
    let (mut rows, mut accepted) = (items.query([])?, HashSet::new());
    while let Some(row) = rows.next()? {
        if search.accepts(&Item::of_row(row)?) {
            for vector in vectors_of.query_map([row.get::<_, i64>(2)?], |row| row.get(0))? {
                accepted.insert(vector?);
            }
        }
    }
    Ok(accepted)
}
