//! Moving weights between checkpoint files and burn modules.

mod checkpoint;
mod edits;
mod fingerprint;
mod key_map;
mod load;
mod save;
mod stored;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use fingerprint::{fingerprint, fingerprint_of};
pub(crate) use key_map::KeyMap;
pub(crate) use load::{Bindings, load};
pub(crate) use save::{read_companions, save};

/// The safetensors metadata key that versions what this library saves, and the current version.
const FORMAT: (&str, &str) = ("vlm_format", "1");
