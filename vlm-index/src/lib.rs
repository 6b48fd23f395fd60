//! A stored index of vectors. It knows nothing of models or pictures: see `vlm::Index` for those.
//!
//! A [`Store`] holds items under their callers' ids. Each has metadata and any number of vectors, and a
//! [`search`](Store::search) ranks items by their best one. Any number of threads and processes may search while one writes.

mod error;
mod graph;
mod id;
mod item;
mod ranking;
mod resident;
mod search;
mod store;
mod transaction;

pub use error::{Error, Result};
pub use id::Id;
pub use item::{Entry, Item, Part};
pub use search::{Hit, Search};
pub use store::{FORMAT, Store, WriterLock};
pub use transaction::Transaction;
