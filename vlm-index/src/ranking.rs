//! From scored vectors to the best items that a filter accepts.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension};

use crate::resident::Candidate;
use crate::{Hit, Item, Search};

/// Once a filter has turned down this many items, reading all in order is cheaper than looking up more.
const MOST_REJECTIONS: usize = 512;

/// Looks candidates up from the best down, sorting only as many as that takes.
pub(crate) fn rank(
    database: &Connection,
    mut candidates: Vec<Candidate>,
    search: Search,
) -> rusqlite::Result<Vec<Hit>> {
    let lookup =
        "SELECT key, metadata, item, part, time FROM vectors JOIN items ON items.id = item WHERE vectors.id = ?";
    let (mut lookup, mut hits, mut seen) = (database.prepare_cached(lookup)?, Vec::<Hit>::new(), HashSet::new());
    let (mut chunk, mut is_filtered) = (search.top.saturating_add(16), false);
    'chunks: while search.top > 0 && !candidates.is_empty() {
        if !is_filtered && seen.len() - hits.len() > MOST_REJECTIONS && candidates.len() > 16 * MOST_REJECTIONS {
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

pub(crate) fn accepted_vectors(database: &Connection, search: Search) -> rusqlite::Result<HashSet<i64>> {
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
