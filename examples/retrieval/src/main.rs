//! Searches pictures by text.
//!
//! With no arguments it ranks the bundled photos against a few queries. It also takes a folder and a query.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use vlm::{Download, Embedder};

const QUERIES: [&str; 5] = [
    "a pet looking at the camera",
    "something hot to drink",
    "a spacecraft on its launch pad",
    "a woman in an orange suit",
    "distant galaxies",
];

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (folder, queries, top) = match &arguments[..] {
        [] => (PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("photos"), QUERIES.map(String::from).to_vec(), 3),
        [folder, query] => (PathBuf::from(folder), vec![query.to_string_lossy().into_owned()], 10),
        _ => bail!("usage: retrieval [FOLDER QUERY]"),
    };
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());

    let model = Embedder::options().on_download(show_download).load(vlm::DEFAULT_MODEL)?;
    let readable = model
        .embed_files([&folder])
        .filter_map(|result| result.inspect_err(|error| eprintln!("skipped: {error}")).ok());
    let (paths, pictures): (Vec<_>, Vec<_>) = readable.unzip();
    ensure!(!pictures.is_empty(), "{} holds no readable picture", folder.display());

    for query in queries {
        println!("{query}");
        for hit in model.embed_text(&query)?.rank(&pictures).iter().take(top) {
            println!("  {:6.3}  {}", hit.score, paths[hit.index].strip_prefix(&folder)?.display());
        }
    }
    Ok(())
}

fn show_download(Download { file, done, total }: Download) {
    let end = if done == total { "\n" } else { "" };
    eprint!("\rdownloading {file}: {:.1} of {:.1} MB{end}", done as f64 / 1e6, total as f64 / 1e6);
}
