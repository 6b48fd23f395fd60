use std::io::Write;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use serde::Serialize;
use vlm::data::{Media, find_media};
use vlm::{Classifier, Prediction, Span, Towers};

use super::{no_pictures, one_line, path_text, require_media};
use crate::common::Common;
use crate::progress::Tally;

/// Choose a label for each picture, and for each stretch of a video: among given labels, or with a saved adapter
#[derive(Args)]
#[command(group(ArgGroup::new("classes").required(true)), after_help = "Example: vlm classify photos --labels cat,dog,horse")]
pub struct Classify {
    /// Pictures, videos, or folders to search recursively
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
    /// The seconds between a video's sampled frames
    #[arg(long, value_name = "SECONDS", default_value_t = vlm::DEFAULT_INTERVAL)]
    every: f64,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    start_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_s: Option<f64>,
}

impl Classify {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        require_media(&self.paths)?;
        self.classify(&self.classifier()?, out)
    }

    fn classify<'a>(&self, classifier: &'a Classifier, out: &mut impl Write) -> anyhow::Result<()> {
        let (mut tally, mut results) = (Tally::new(None), Vec::new());
        if classifier.labels().len() == 1 {
            tally.warn("there is only one label, so it always wins; separate labels with commas");
        }
        let mut emit = |row: Row<'a>, tally: &Tally| {
            if self.common.json {
                results.push(row);
                return Ok(());
            }
            let span =
                row.start_s.zip(row.end_s).map(|(start, end)| format!("\t{start:.1}\t{end:.1}")).unwrap_or_default();
            tally.aside(|| writeln!(out, "{}\t{}\t{:.3}{span}", one_line(&row.path), row.label, row.score))
        };
        let (mut videos, model) = (Vec::new(), classifier.model());
        let pictures = find_media(&self.paths).filter_map(|found| match found {
            Ok(Media::Video(path)) => {
                videos.push(path);
                None
            }
            Ok(Media::Picture(path)) => Some(Ok(path)),
            Err(error) => Some(Err(error)),
        });
        for result in model.embed_found(pictures) {
            let Some((path, vector)) = tally.record(result)? else { continue };
            let Prediction { label, score } = classifier.classify(&vector);
            emit(Row { path: path_text(&path), label, score, start_s: None, end_s: None }, &tally)?;
        }
        for path in videos {
            let Some(video) = tally.record(model.embed_video(&path, self.every))? else { continue };
            for Span { label, score, start, end, .. } in classifier.spans(&video) {
                emit(Row { path: path_text(&path), label, score, start_s: Some(start), end_s: Some(end) }, &tally)?;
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
