use std::path::{Path, PathBuf};

use serde::Deserialize;
use tempfile::TempDir;
use vlm::{Embedder, LoadOptions};

/// What transformers gives for one checkpoint; see `scripts/write_fixtures.py`.
#[derive(Deserialize)]
pub struct Expected {
    #[serde(default)]
    pub images: Vec<ExpectedImage>,
    #[serde(default)]
    pub texts: Vec<ExpectedText>,
    pub scale: Option<f32>,
    pub bias: Option<f32>,
}

#[derive(Deserialize)]
pub struct ExpectedImage {
    pub file: String,
    pub vector: Vec<f32>,
}

#[derive(Deserialize)]
pub struct ExpectedText {
    pub text: String,
    pub ids: Vec<u32>,
    pub vector: Vec<f32>,
}

pub fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(name: &str) -> PathBuf {
    in_crate("tests/fixtures").join(name)
}

pub fn picture(name: &str) -> PathBuf {
    fixture("pictures").join(name)
}

pub fn expected(name: &str) -> Expected {
    vlm::data::files::read_json(&fixture(&format!("{name}.json"))).unwrap()
}

pub fn exact() -> LoadOptions {
    Embedder::options().precision(vlm::Precision::F32)
}

pub fn load(name: &str) -> Embedder {
    exact().load(fixture(name)).unwrap()
}

/// A copy of a checkpoint, to damage.
pub fn copy_of(name: &str) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in fixture(name).read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

pub fn ids(model: &Embedder, text: &str) -> Vec<u32> {
    model.pretrained().text_processor().unwrap().prepare(text).unwrap().ids
}

/// The largest difference; NaN if there is one.
pub fn distance(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

#[track_caller]
pub fn assert_mentions<T: std::fmt::Debug>(result: Result<T, impl std::fmt::Display>, words: &[&str]) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} should mention {words:?}");
}

pub fn edit_config(folder: &Path, change: impl FnOnce(&mut serde_json::Value)) {
    let path = folder.join("config.json");
    let mut config = vlm::data::files::read_json(&path).unwrap();
    change(&mut config);
    std::fs::write(path, config.to_string()).unwrap();
}

pub fn reference_data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("VLM_REFERENCE_DATA").expect("VLM_REFERENCE_DATA must name the data's folder"))
        .join(path)
}
