use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::files::check_replaceable;
use crate::{Error, Result};

/// Writes a long run's results as JSON Lines. They go to `NAME.partial` as they come, where an interruption leaves them.
#[derive(Debug)]
pub struct JsonLinesWriter {
    path: PathBuf,
    partial: PathBuf,
    file: Option<File>,
}

impl JsonLinesWriter {
    /// Checks that `path` can be written. Nothing is yet.
    ///
    /// # Errors
    ///
    /// If it cannot, or it exists and does not end in `.jsonl`: it might be one of the inputs.
    pub fn create(path: &Path) -> Result<Self> {
        check_replaceable(path, &["jsonl"])?;
        Ok(Self { path: path.into(), partial: path.with_added_extension("partial"), file: None })
    }

    /// Adds a line for each.
    ///
    /// # Errors
    ///
    /// If the write fails.
    pub fn append(&mut self, rows: &[impl Serialize]) -> Result<()> {
        let mut append = || {
            let file = self.file.take().map_or_else(|| File::create(&self.partial), Ok)?;
            let lines =
                rows.iter().map(|row| Ok(serde_json::to_string(row)? + "\n")).collect::<std::io::Result<String>>()?;
            self.file.insert(file).write_all(lines.as_bytes())
        };
        append().map_err(Error::writing(&self.partial))
    }

    /// Gives the file its name, in place of an earlier one.
    ///
    /// # Errors
    ///
    /// If that fails.
    pub fn finish(mut self) -> Result<()> {
        self.append(&[(); 0])?;
        self.file
            .iter()
            .try_for_each(File::sync_all)
            .and_then(|()| fs::rename(&self.partial, &self.path))
            .map_err(Error::writing(&self.path))
    }
}
