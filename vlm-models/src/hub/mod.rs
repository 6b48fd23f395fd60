//! The Hugging Face Hub, and the cache that is shared with its Python client.

mod cache;
#[cfg(feature = "hub")]
mod client;
#[cfg(feature = "hub")]
mod download;
#[cfg(feature = "hub")]
mod retry;
mod settings;
mod snapshot;

pub use settings::{Download, Hub};
pub(crate) use snapshot::{Snapshot, is_plain_path};
