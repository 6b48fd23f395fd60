use std::io::Write;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use serde::Serialize;
use vlm::{Classifier, Prediction, Towers};

use super::{no_pictures, path_text, require_pictures};
use crate::common::Common;
use crate::progress::Tally;

/// Choose a label for each picture: among given labels, or with a saved adapter
#[derive(Args)]
#[command(group(ArgGroup::new("classes").required(true)), after_help = "Example: vlm classify photos --labels cat,dog,horse")]
pub struct Classify {
    /// Pictures, or folders to search recursively
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The labels to choose from, separated by commas
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', group = "classes")]
    labels: Vec<String>,
    /// A file from `vlm adapt --out`; it brings its classes, and names its model
    #[arg(long, value_name = "FILE", group = "classes", conflicts_with = "prompt")]
    adapter: Option<PathBuf>,
    /// The text that a picture is compared with; each label replaces {}
    #[arg(long, default_value = vlm::DEFAULT_PROMPT)]
    prompt: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Report<'a> {
    results: Vec<Row<'a>>,
    skipped: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    path: String,
    label: &'a str,
    score: f32,
}

impl Classify {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        require_pictures(&self.paths)?;
        let classifier = self.classifier()?;
        let (mut tally, mut results) = (Tally::new(None), Vec::new());
        if classifier.labels().len() == 1 {
            tally.warn("there is only one label, so it always wins; separate labels with commas");
        }
        for result in classifier.model().embed_files(&self.paths) {
            let Some((path, vector)) = tally.record(result)? else { continue };
            let Prediction { label, score } = classifier.classify(&vector);
            if self.common.json {
                results.push(Row { path: path_text(&path), label, score });
            } else {
                tally.aside(|| writeln!(out, "{}\t{label}\t{score:.3}", path_text(&path)))?;
            }
        }
        tally.finish(no_pictures(&self.paths))?;
        if self.common.json {
            writeln!(out, "{}", serde_json::to_string(&Report { results, skipped: tally.skipped })?)?;
        }
        Ok(())
    }

    fn classifier(&self) -> vlm::Result<Classifier> {
        let labels = super::trimmed(&self.labels);
        match (&self.adapter, &self.common.model) {
            (None, _) => self.common.load(Towers::All)?.classifier(labels, &self.prompt),
            (Some(adapter), None) => self.common.options().load_classifier(adapter),
            (Some(adapter), Some(_)) => self.common.load(Towers::Image)?.load_classifier(adapter),
        }
    }
}
