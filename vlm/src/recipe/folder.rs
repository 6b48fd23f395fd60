//! What a run keeps in its folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use vlm_data::Error;

use crate::Result;

pub(super) const CHECKPOINT: &str = "checkpoint.safetensors";
pub(super) const BEST: &str = "best.safetensors";
const METRICS: &str = "metrics.jsonl";
const PAGE: &str = "curves.html";
/// Tells a run that has no checkpoint yet from the folder of another trainer, which may have files of the same names.
const MARKER: &str = ".vlm-run";
/// Where the model is written before it is moved into place.
const STAGE: &str = ".model";

/// A run's folder, which no other run can take meanwhile.
pub(super) struct Folder {
    path: PathBuf,
    /// It bears the lock.
    metrics: File,
}

impl Folder {
    /// Nothing that a run has not been told to go on with is ever written over.
    pub fn check(path: &Path, resumes: bool) -> Result<()> {
        let is_taken = path.is_file() || path.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        let is_run = [MARKER, CHECKPOINT].iter().any(|name| path.join(name).is_file());
        match (is_taken, is_run, resumes) {
            (false, ..) | (_, true, true) => Ok(()),
            (_, true, false) => {
                Err(Error::content(path, "holds an earlier run; go on with it by `--resume`, or name a new folder")
                    .into())
            }
            _ => Err(Error::content(path, "exists and is not a run's folder, so it is kept; name a new one").into()),
        }
    }

    pub fn claim(path: &Path) -> Result<Self> {
        let open = |name| File::options().append(true).create(true).open(path.join(name));
        let metrics = fs::create_dir_all(path).and_then(|()| open(MARKER)).and_then(|_| open(METRICS));
        let metrics = metrics.map_err(Error::writing(path))?;
        match metrics.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::content(path, "is in use by another run; wait for that to end").into())
            }
            // A cluster's file system may have no locks.
            _ => Ok(Self { path: path.into(), metrics }),
        }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Drops the lines past the first `bytes`, which are of steps that will be taken again.
    pub fn rewind_metrics(&self, bytes: u64) -> Result<()> {
        self.on_metrics(|file| file.set_len(bytes.min(file.metadata()?.len())))
    }

    pub fn log(&self, line: &Value) -> Result<()> {
        self.on_metrics(|mut file| file.write_all(format!("{line}\n").as_bytes()))
    }

    /// Puts the lines so far on the disk, draws them, and gives their bytes.
    pub fn settle_metrics(&self, steps: usize) -> Result<u64> {
        let page = self.on_metrics(|_| super::page::draw(File::open(self.file(METRICS))?, steps))?;
        vlm_data::files::write_atomically(&self.file(PAGE), |file| file.write_all(page.as_bytes()))?;
        self.on_metrics(|file| file.sync_all().and_then(|()| Ok(file.metadata()?.len())))
    }

    fn on_metrics<T>(&self, work: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        Ok(work(&self.metrics).map_err(Error::writing(&self.file(METRICS)))?)
    }

    /// Has `save` write a model, and moves its files into the folder. The config comes last, since it makes the folder a model.
    pub fn publish(&self, save: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (stage, model) = (self.file(STAGE), self.file(STAGE).join("model"));
        fs::remove_dir_all(&stage).ok();
        save(&model)?;
        let publish = || {
            let mut names = model.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
            names.sort_by_key(|name| name == "config.json");
            for name in names {
                if self.path.join(&name).is_dir() {
                    fs::remove_dir_all(self.path.join(&name))?;
                }
                fs::rename(model.join(&name), self.path.join(name))?;
            }
            fs::remove_dir_all(&stage)
        };
        Ok(publish().map_err(Error::writing(&self.path))?)
    }
}

/// Closing would not do: a program that another thread is just starting holds the file too.
impl Drop for Folder {
    fn drop(&mut self) {
        self.metrics.unlock().ok();
    }
}
