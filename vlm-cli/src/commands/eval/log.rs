use std::path::Path;

use serde::Serialize;
use vlm::data::{JsonLinesWriter, Result};

/// The file of `--out`, if there is one. A failure to write it is kept for the end, so that a long run still gives its scores.
pub struct Log(Result<Option<JsonLinesWriter>>);

impl Log {
    pub fn create(path: Option<&Path>) -> Result<Self> {
        Ok(Self(Ok(path.map(JsonLinesWriter::create).transpose()?)))
    }

    pub fn append(&mut self, rows: &[impl Serialize]) {
        if let Ok(Some(file)) = &mut self.0
            && let Err(failure) = file.append(rows)
        {
            self.0 = Err(failure);
        }
    }

    pub fn finish(self) -> Result<()> {
        self.0?.map_or(Ok(()), JsonLinesWriter::finish)
    }
}
