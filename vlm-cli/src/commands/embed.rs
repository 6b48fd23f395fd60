use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use serde_json::json;
use vlm::Towers;
use vlm::data::NpyWriter;
use vlm::data::files::{numbered_lines, read_text};

use super::{no_pictures, path_text, require_pictures};
use crate::common::Common;
use crate::progress::Tally;

/// Write a vector for each picture or text
#[derive(Args)]
#[command(group(ArgGroup::new("input").required(true)), after_help = "Example: vlm embed --images photos --out photos.npy")]
pub struct Embed {
    /// Pictures, or folders to search recursively
    #[arg(long, value_name = "PATH", num_args = 1.., group = "input")]
    images: Vec<PathBuf>,
    /// A file with one text a line
    #[arg(long, value_name = "FILE", group = "input")]
    texts: Option<PathBuf>,
    /// The f32 array of unit-length rows; X.ids.json gets each row's path or text
    #[arg(long, value_name = "X.npy")]
    out: PathBuf,
    #[command(flatten)]
    common: Common,
}

struct Written {
    file: NpyWriter,
    width: usize,
    skipped: usize,
    truncated: usize,
}

impl Embed {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let Written { file, width, skipped, truncated } = match &self.texts {
            Some(path) => self.embed_texts(path)?,
            None => self.embed_images()?,
        };
        let (rows, vectors, ids) = (file.rows(), self.out.to_string_lossy(), file.ids_path().display().to_string());
        file.finish()?;
        if self.common.json {
            let summary = json!({"rows": rows, "width": width, "skipped": skipped, "truncated": truncated, "out": vectors, "ids": ids});
            writeln!(out, "{summary}")?;
        } else {
            writeln!(out, "wrote {rows} × {width} values to {vectors}, and the rows' names to {ids}")?;
        }
        Ok(())
    }

    fn embed_images(&self) -> anyhow::Result<Written> {
        require_pictures(&self.images)?;
        let model = self.common.load(Towers::Image)?;
        let mut file = NpyWriter::create(&self.out, model.width())?;
        let mut tally = Tally::new(None);
        for result in model.embed_files(&self.images) {
            if let Some((path, vector)) = tally.record(result)? {
                file.push(&path_text(&path), &vector)?;
            }
        }
        tally.finish(no_pictures(&self.images))?;
        Ok(Written { file, width: model.width(), skipped: tally.skipped, truncated: 0 })
    }

    fn embed_texts(&self, path: &Path) -> anyhow::Result<Written> {
        let no_texts = format!("{} has no usable text; write one text a line", path.display());
        let content = read_text(path)?;
        let (numbers, texts): (Vec<usize>, Vec<&str>) = numbered_lines(&content).unzip();
        anyhow::ensure!(!texts.is_empty(), no_texts);
        let model = self.common.load(Towers::Text)?;
        let mut file = NpyWriter::create(&self.out, model.width())?;
        let (mut tally, mut truncated) = (Tally::new(Some(texts.len())), 0);
        for (text, result) in texts.iter().zip(model.embed_texts(&texts)) {
            if let Some(vector) = tally.record(result)? {
                truncated += usize::from(vector.is_truncated());
                file.push(text, &vector)?;
            }
        }
        tally.finish(no_texts)?;
        if let Some(blank) = numbers.last().map(|last| last - texts.len()).filter(|&blank| blank > 0) {
            tally.warn(format_args!("{blank} blank: an empty line gets no row, so match rows to texts by their names"));
        }
        if truncated > 0 {
            tally.warn(format_args!("{truncated} truncated: the model reads only the start of a long text"));
        }
        Ok(Written { file, width: model.width(), skipped: tally.skipped, truncated })
    }
}
