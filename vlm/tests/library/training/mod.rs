//! Training on real data: the readers, the loader, the trainer's steps, and recipes.

mod loader;
mod published;
mod readers;
mod recipes;
mod steps;

use std::path::{Path, PathBuf};

use vlm::compose::Module;
use vlm::core::parameters;

use crate::common::picture;
use crate::reference::values;

const PICTURES: [&str; 4] = ["227x224.png", "448x224.png", "45x131.png", "9x7.png"];

fn weights(module: &impl Module) -> Vec<f32> {
    parameters(module, None).into_iter().flat_map(|it| values(it.values)).collect()
}

pub fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// Different pictures under these names.
fn write_pictures(folder: &Path, names: &[&str]) {
    for (name, source) in names.iter().zip(PICTURES.iter().cycle()) {
        write(folder, name, std::fs::read(picture(source)).unwrap());
    }
}
