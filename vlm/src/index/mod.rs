//! A stored index of your own pictures and videos, searched by text or by example.
//!
//! ```no_run
//! use vlm::index::{Index, Search};
//!
//! let index = Index::create("photos.index")?;
//! index.update(["photos"], |_| {})?;
//! for hit in index.search("a dog on a beach", Search::top(5))? {
//!     println!("{:.3} {}", hit.score, hit.item.id);
//! }
//! # Ok::<(), vlm::Error>(())
//! ```

mod model;
mod origin;
mod page;
mod plan;
mod survey;
mod update;

use std::path::{Path, PathBuf};

use model::Models;
pub use page::Page;
use serde_json::Value;
pub use update::{Event, Summary};
pub use vlm_index::{Entry, Hit, Id, Item, Part, Search, Store};

use crate::{DEFAULT_INTERVAL, Embedder, Embedding, ImageSource, LoadOptions, Result, Towers};

/// Vectors on disk, with the model that they come from. Each of its towers is loaded when it is first needed.
///
/// Share it between threads by reference. Searches go on while it changes, in this process or another.
#[derive(Debug)]
pub struct Index {
    store: Store,
    models: Models,
    interval: f64,
}

impl LoadOptions {
    /// As [`Index::open`], with these settings for its model.
    ///
    /// # Errors
    ///
    /// As [`Index::open`].
    pub fn open_index(&self, path: impl AsRef<Path>) -> Result<Index> {
        Ok(self.index(Store::open(path)?))
    }

    /// As [`Index::create`], with these settings for its model.
    ///
    /// # Errors
    ///
    /// As [`Index::create`].
    pub fn create_index(&self, path: impl AsRef<Path>) -> Result<Index> {
        Ok(self.index(Store::create(path)?))
    }

    fn index(&self, store: Store) -> Index {
        Index { store: store.with_threads(self.threads), models: Models::new(self.clone()), interval: DEFAULT_INTERVAL }
    }
}

impl Index {
    /// Opens an index, which is a folder.
    ///
    /// # Errors
    ///
    /// If there is none, or it is damaged or of a later format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::default().open_index(path)
    }

    /// Opens an index, or makes an empty one. A new one takes [`DEFAULT_MODEL`](crate::DEFAULT_MODEL) unless it is [given another](Self::with_model).
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open), and if `path` holds something else or cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::default().create_index(path)
    }

    /// Names the model: for a new index, or for one whose model has moved. Any call that then finds other weights
    /// or preprocessing than the index has recorded fails.
    #[must_use]
    pub fn with_model(self, model: impl Into<PathBuf>) -> Self {
        Self { models: self.models.named(model.into()), ..self }
    }

    /// The seconds between the frames of videos that are embedded from now on.
    #[must_use]
    pub fn with_interval(self, interval: f64) -> Self {
        Self { interval, ..self }
    }

    /// The stored items. What is written through it is not checked against the model.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The index's model, with its tower for pictures.
    ///
    /// # Errors
    ///
    /// If it does not load, or is not the one that the index has recorded.
    pub fn image_model(&self) -> Result<Embedder> {
        self.models.get(Towers::Image, &self.store)
    }

    /// The same, with its tower for texts.
    ///
    /// # Errors
    ///
    /// As [`image_model`](Self::image_model).
    pub fn text_model(&self) -> Result<Embedder> {
        self.models.get(Towers::Text, &self.store)
    }

    /// The items that best fit a text. Each scores as its best picture or frame.
    ///
    /// # Errors
    ///
    /// If the text is blank, and as [`text_model`](Self::text_model) and [`Store::search`].
    pub fn search(&self, text: &str, search: Search) -> Result<Vec<Hit>> {
        if text.trim().is_empty() {
            return Err(crate::Error::Argument("the query is blank; say what to look for".into()));
        }
        self.search_by(Towers::Text, |model| model.embed_text(text), search)
    }

    /// The items that look most like a picture.
    ///
    /// # Errors
    ///
    /// If the picture cannot be read, and as [`image_model`](Self::image_model) and [`Store::search`].
    pub fn search_image<'a>(&self, picture: impl Into<ImageSource<'a>>, search: Search) -> Result<Vec<Hit>> {
        self.search_by(Towers::Image, |model| model.embed_image(picture), search)
    }

    /// Adds an item of one or more pictures under an id of your own, in place of any that has it.
    ///
    /// # Errors
    ///
    /// If there is no picture or one cannot be read, and as [`upsert_entries`](Self::upsert_entries). Nothing has then changed.
    pub fn upsert<'a>(
        &self,
        id: impl Into<Id>,
        pictures: impl IntoIterator<Item = impl Into<ImageSource<'a>>>,
        metadata: Value,
    ) -> Result<()> {
        let (id, model) = (id.into(), self.image_model()?);
        let parts = model.embed_images(pictures).map(|vector| vector.map(Part::from)).collect::<Result<Vec<_>>>()?;
        if parts.is_empty() {
            return Err(crate::Error::Argument(format!("the item {id:?} has no picture; give at least one")));
        }
        self.upsert_entries(&[Entry { id, metadata, parts }])
    }

    /// Adds or replaces many items at once, with vectors that the index's [model](Self::image_model) gave.
    ///
    /// # Errors
    ///
    /// As [`image_model`](Self::image_model) and [`Store::write`], and if a vector has another width. Nothing has then changed.
    pub fn upsert_entries(&self, entries: &[Entry]) -> Result<()> {
        let width = self.image_model()?.width();
        if let Some(Entry { id, .. }) =
            entries.iter().find(|entry| entry.parts.iter().any(|part| part.vector.len() != width))
        {
            return Err(crate::Error::Argument(format!(
                "{id:?} has a vector whose width is not {width}; embed it with the index's model"
            )));
        }
        self.store.write(|transaction| {
            self.models.record(transaction, &self.store)?;
            Ok(entries.iter().try_for_each(|entry| transaction.upsert(entry))?)
        })
    }

    /// Removes an item, and says whether there was one.
    ///
    /// # Errors
    ///
    /// As [`Store::write`].
    pub fn delete(&self, id: impl Into<Id>) -> Result<bool> {
        Ok(self.store.write(|transaction| transaction.delete(&id.into()))?)
    }

    /// Loads the tower for texts and reads the vectors now, so that the first search by a text need not.
    ///
    /// # Errors
    ///
    /// As [`text_model`](Self::text_model).
    pub fn warm_up(&self) -> Result<()> {
        self.ready(Towers::Text).map(drop)
    }

    /// `None` until the first vectors have been committed, and with them their model.
    fn ready(&self, towers: Towers) -> Result<Option<Embedder>> {
        let load = || {
            std::thread::scope(|scope| {
                if !self.models.is_loaded(towers) {
                    scope.spawn(|| self.store.warm_up().ok());
                }
                self.models.get(towers, &self.store)
            })
        };
        self.store.model()?.map(|_| load()).transpose()
    }

    fn search_by(
        &self,
        towers: Towers,
        embed: impl FnOnce(&Embedder) -> Result<Embedding>,
        search: Search,
    ) -> Result<Vec<Hit>> {
        let Some(model) = self.ready(towers)? else { return Ok(Vec::new()) };
        let query = embed(&model)?;
        Ok(model.engine.workers.run(|| self.store.search(&query, search))?)
    }
}
