mod adapt;
mod ask;
mod bench;
mod classify;
mod devices;
mod embed;
mod eval;

use std::path::{Path, PathBuf};

pub use adapt::Adapt;
pub use ask::Ask;
pub use bench::Bench;
pub use classify::Classify;
pub use devices::Devices;
pub use embed::Embed;
pub use eval::Eval;

/// Bytes that are not UTF-8 are written as `\xNN`, so that different names stay different.
fn path_text(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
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
    let mut first_error = None;
    for found in vlm::data::picture::find_images(paths) {
        match found {
            Ok(_) => return Ok(()),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.map_or_else(|| anyhow::anyhow!(no_pictures(paths)), Into::into))
}
