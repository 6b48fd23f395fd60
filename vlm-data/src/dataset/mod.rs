//! Data sets for training: the field's annotation formats, shards, and a seeded mix of them that can be resumed.

mod answer_list;
mod config;
mod cursor;
mod example;
mod loader;
mod readers;
mod sample_maker;

use std::fmt;
use std::sync::Arc;

pub use answer_list::AnswerList;
pub use config::{Format, SourceConfig};
pub use example::{Example, Label, Seen, Step, Words};
pub use loader::{Drawn, Loader, LoaderPosition};
pub use readers::{BOTTOM_UP, StoredRegions, check_regions_path, write_regions};
pub use sample_maker::{FrameMoments, SampleMaker};
use vlm_core::Content;

use crate::Result;

/// Examples that can be read in any order, from any thread.
pub trait Dataset: Send + Sync {
    /// How many it has.
    fn count(&self) -> usize;

    /// One of them, always the same. Pictures are decoded later, so it should be quick.
    ///
    /// # Errors
    ///
    /// If that one is bad. It is then skipped and named.
    fn get(&self, index: usize) -> Result<Example>;
}

impl Dataset for Vec<Example> {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, index: usize) -> Result<Example> {
        Ok(self[index].clone())
    }
}

type Open = dyn Fn(usize) -> Result<Arc<dyn Dataset>> + Send + Sync;

/// One ingredient of a [`Loader`]'s mix: a data set, whole or in shards, of which only a few are open at once.
#[derive(Clone)]
pub struct Source {
    name: String,
    shards: usize,
    open: Arc<Open>,
    content: Content,
    weight: f32,
}

impl Source {
    /// A data set of pairs. Errors call it by `name`.
    pub fn new(name: impl Into<String>, dataset: impl Dataset + 'static) -> Self {
        let dataset: Arc<dyn Dataset> = Arc::new(dataset);
        Self {
            name: name.into(),
            shards: 1,
            open: Arc::new(move |_| Ok(dataset.clone())),
            content: Content::Pairs,
            weight: 1.0,
        }
    }

    /// One in so many `shards`, each of which is opened when its turn comes.
    pub fn sharded<D: Dataset + 'static>(
        name: impl Into<String>,
        shards: usize,
        open: impl Fn(usize) -> Result<D> + Send + Sync + 'static,
    ) -> Self {
        Self { shards, open: Arc::new(move |shard| Ok(Arc::new(open(shard)?))), ..Self::new(name, Vec::new()) }
    }

    /// Says that its examples are pictures alone, or texts alone. Any other half that they have is not read.
    #[must_use]
    pub fn with_content(self, content: Content) -> Self {
        Self { content, ..self }
    }

    /// Its share of the samples is its weight over all the weights, whatever its size.
    #[must_use]
    pub fn with_weight(self, weight: f32) -> Self {
        Self { weight, ..self }
    }

    /// What its examples have.
    pub fn content(&self) -> Content {
        self.content
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Every example once, in order.
    pub fn examples(&self) -> impl Iterator<Item = Result<Example>> {
        (0..self.shards).flat_map(|shard| {
            let (dataset, fault) = (self.open)(shard).map_or_else(|fault| (None, Some(fault)), |it| (Some(it), None));
            let examples =
                dataset.into_iter().flat_map(|dataset| (0..dataset.count()).map(move |index| dataset.get(index)));
            fault.map(Err).into_iter().chain(examples)
        })
    }

    /// Every example once, in a seeded order.
    pub fn shuffled(&self, seed: u64) -> impl Iterator<Item = Result<Example>> + use<> {
        let (mut cursor, content) = (cursor::Cursor::new(self.clone(), seed), self.content);
        std::iter::from_fn(move || cursor.next_in_epoch().map(|pick| loader::only(content, pick.read()?)))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.name).field("weight", &self.weight).finish_non_exhaustive()
    }
}
