mod adapt;
mod ask;
mod bench;
mod classify;
mod devices;
mod embed;
mod eval;
mod index;
mod regions;
mod search;
mod train;

use std::path::{Path, PathBuf};

pub use adapt::Adapt;
pub use ask::Ask;
pub use bench::Bench;
pub use classify::Classify;
pub use devices::Devices;
pub use embed::Embed;
pub use eval::Eval;
pub use index::Index;
pub use regions::Regions;
pub use search::Search;
pub use train::Train;

fn path_text(path: &Path) -> String {
    vlm::index::Id::from(path).to_string()
}

/// With control characters spelled out, so that a name breaks no row and drives no terminal.
fn one_line(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}

/// The items of a list that was split at commas, without the space around them or the empty ones.
fn trimmed(items: &[String]) -> Vec<&str> {
    items.iter().map(|item| item.trim()).filter(|item| !item.is_empty()).collect()
}

fn no_pictures(paths: &[PathBuf]) -> String {
    let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    format!("no readable picture in {}; give pictures, or folders that hold some", paths.join(", "))
}

/// Fails before a model is loaded, or even downloaded, for paths that lead to no picture.
fn require_pictures(paths: &[PathBuf]) -> anyhow::Result<()> {
    require_any(vlm::data::picture::find_images(paths), paths)
}

/// The same, where a video will do.
fn require_media(paths: &[PathBuf]) -> anyhow::Result<()> {
    require_any(vlm::data::find_media(paths), paths)
}

fn require_any<T>(files: impl Iterator<Item = vlm::data::Result<T>>, paths: &[PathBuf]) -> anyhow::Result<()> {
    let mut first_error = None;
    for found in files {
        match found {
            Ok(_) => return Ok(()),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.map_or_else(|| anyhow::anyhow!(no_pictures(paths)), Into::into))
}
