//! A walk through one source. Each epoch shuffles the shards, and then the examples within each few of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vlm_core::keyed_rng;

use super::{Dataset, Example, Source};
use crate::{Error, Result};

/// The shards whose examples are shuffled together.
const OPEN_SHARDS: usize = 8;

/// All that decides what comes next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    pub epoch: u64,
    group: usize,
    offset: usize,
    /// The group's size, by which a change in the data shows.
    size: Option<usize>,
    /// The shards that have not opened in this epoch.
    unopened: usize,
}

/// An example that has not been read yet, or a shard that did not open.
pub(super) struct Pick(Result<(Arc<dyn Dataset>, usize)>);

impl Pick {
    pub fn read(self) -> Result<Example> {
        self.0.and_then(|(dataset, index)| dataset.get(index))
    }
}

pub(super) struct Cursor {
    pub source: Source,
    pub place: Place,
    seed: u64,
    group: Option<Group>,
}

struct Group {
    shards: Vec<Result<Arc<dyn Dataset>, String>>,
    /// Each example's shard and index. A shard that did not open counts as one.
    order: Vec<(u8, u32)>,
}

impl Cursor {
    pub fn new(source: Source, seed: u64) -> Self {
        Self { source, place: Place::default(), seed, group: None }
    }

    /// Goes to where another cursor over the same source was.
    pub fn seek(&mut self, place: Place) -> Result<()> {
        (self.place, self.group) = (place, None);
        let size = self.group().order.len();
        if place.size.is_none_or(|earlier| earlier == size) {
            return Ok(());
        }
        let name = &self.source.name;
        Err(Error::Input(format!(
            "{name} has other examples than when the run was saved; put it back as it was, or start a new run"
        )))
    }

    /// `None` once the epoch has ended.
    pub fn next_in_epoch(&mut self) -> Option<Pick> {
        while self.place.offset >= self.group().order.len() {
            if (self.place.group + 1) * OPEN_SHARDS >= self.source.shards {
                return None;
            }
            (self.place, self.group) =
                (Place { group: self.place.group + 1, offset: 0, size: None, ..self.place }, None);
        }
        let offset = self.place.offset;
        let Group { shards, order } = self.group();
        let ((shard, index), size) = (order[offset], order.len());
        let pick = shards[usize::from(shard)].clone().map(|dataset| (dataset, index as usize)).map_err(Error::Input);
        (self.place.offset, self.place.size) = (offset + 1, Some(size));
        self.place.unopened += usize::from(pick.is_err());
        Some(Pick(pick))
    }

    /// It goes on into the next epoch.
    pub fn next(&mut self) -> Result<Pick> {
        let pick = self.next_in_epoch().or_else(|| {
            (self.place, self.group) = (Place { epoch: self.place.epoch + 1, ..Place::default() }, None);
            self.next_in_epoch()
        });
        let name = &self.source.name;
        match pick {
            // Each counts as just one bad example, so nothing else would tell.
            Some(Pick(Err(last))) if 2 * self.place.unopened > self.source.shards => {
                Err(Error::Input(format!("most shards of {name} are bad; the last: {last}")))
            }
            Some(pick) => Ok(pick),
            None => Err(Error::Input(format!("{name} has no example; check its path and its split"))),
        }
    }

    fn group(&mut self) -> &Group {
        let (Place { epoch, group, .. }, source, seed) = (self.place, &self.source, self.seed);
        self.group.get_or_insert_with(|| {
            let mut numbers: Vec<usize> = (0..source.shards).collect();
            keyed_rng(seed, [epoch]).shuffle(&mut numbers);
            let own = numbers.into_iter().skip(group.saturating_mul(OPEN_SHARDS)).take(OPEN_SHARDS);
            let shards: Vec<_> = own.map(|shard| (source.open)(shard).map_err(|fault| fault.to_string())).collect();
            let counts = shards.iter().map(|shard| shard.as_ref().map_or(1, |dataset| dataset.count() as u32));
            let mut order: Vec<_> =
                (0..).zip(counts).flat_map(|(shard, count)| (0..count).map(move |index| (shard, index))).collect();
            keyed_rng(seed, [epoch, group as u64]).shuffle(&mut order);
            Group { shards, order }
        })
    }
}
