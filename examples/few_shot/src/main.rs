//! Learns a classifier from a few pictures of each class, compares it with zero-shot, then saves and reloads it.
//!
//! It takes a folder with one folder for each class. With none, it draws tiles whose classes have meaningless names.

mod tiles;

use std::path::PathBuf;

use vlm::adapters::Preset;
use vlm::data::picture::find_images;
use vlm::few_shot::FewShot;
use vlm::{Classifier, Embedder};

fn main() -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = match std::env::args_os().nth(1) {
        Some(folder) => PathBuf::from(folder),
        None => tiles::draw(&scratch.path().join("tiles"))?,
    };

    let model = Embedder::load(vlm::DEFAULT_MODEL)?;
    let study = FewShot::read(&folder)?
        .embed(&model, |picture| picture.unwrap_or_else(|error| eprintln!("skipped: {error}")))?;
    println!("{study}");
    for method in [Preset::ZeroShot, Preset::Graph, Preset::Auto] {
        if let Some(evaluation) = study.evaluate(&method)? {
            println!("{method:10} {:5.1}%", evaluation.accuracy);
        }
    }

    let file = scratch.path().join("adapter.safetensors");
    study.fit(&Preset::Auto)?.save(&file)?;
    println!("the adapter takes {} bytes", file.metadata()?.len());

    let classifier = Classifier::load(&file)?;
    for picture in find_images([&folder]).take(1) {
        let picture = picture?;
        let best = classifier.classify(&classifier.model().embed_image(&picture)?);
        println!("{} is {} ({:.2})", picture.strip_prefix(&folder)?.display(), best.label, best.score);
    }
    Ok(())
}
