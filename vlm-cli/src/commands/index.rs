use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use vlm::index::{Event, Summary};

use crate::common::Common;
use crate::progress::Tally;

/// Index folders of pictures and videos, or bring their index up to date
#[derive(Args)]
#[command(after_help = "Example: vlm index ~/Pictures --index pictures.index")]
pub struct Index {
    /// Folders to search recursively [default: all that the index has been given before]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The index, a folder of its own; it is made if there is none
    #[arg(long, value_name = "PATH")]
    index: PathBuf,
    /// Remove these folders' files from the index, whether or not they still exist
    #[arg(long, requires = "folders")]
    forget: bool,
    /// The seconds between a video's sampled frames
    #[arg(long, value_name = "SECONDS", default_value_t = vlm::DEFAULT_INTERVAL)]
    every: f64,
    #[command(flatten)]
    common: Common,
}

impl Index {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let summary = if self.forget { self.forget()? } else { self.update()? };
        if self.common.json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&summary)?)?);
        }
        let Summary { added, updated, renamed, removed, unchanged, skipped, .. } = summary;
        Ok(writeln!(
            out,
            "{added} added, {updated} updated, {renamed} renamed, {removed} removed, {unchanged} unchanged, {skipped} skipped"
        )?)
    }

    fn forget(&self) -> vlm::Result<Summary> {
        let (index, mut summary) = (vlm::Index::open(&self.index)?, Summary::default());
        summary.removed = self.folders.iter().map(|folder| index.forget(folder)).sum::<vlm::Result<_>>()?;
        Ok(summary)
    }

    fn update(&self) -> anyhow::Result<Summary> {
        // A mistyped folder leaves no empty index behind.
        if !self.index.exists() && !self.folders.is_empty() {
            super::require_media(&self.folders)?;
        }
        let options = self.common.options();
        let index =
            if self.folders.is_empty() { options.open_index(&self.index) } else { options.create_index(&self.index) };
        let (index, mut tally) = (self.common.name_model(index?).with_interval(self.every), Tally::new(None));
        let summary = index.update(&self.folders, |event| match event {
            Event::Planned(files) => tally = Tally::new(Some(files)),
            Event::Skipped(problem) => drop(tally.record::<()>(Err(problem.into()))),
            _ => drop(tally.record(Ok(()))),
        })?;
        drop(tally);
        anyhow::ensure!(
            self.folders.is_empty() || summary.removed > 0 || !index.store().is_empty()?,
            super::no_pictures(&self.folders)
        );
        Ok(summary)
    }
}
