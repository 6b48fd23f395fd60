mod bench;
mod classify;
mod embed;
mod eval;

use std::path::PathBuf;

pub use bench::Bench;
pub use classify::Classify;
pub use embed::Embed;
pub use eval::Eval;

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
