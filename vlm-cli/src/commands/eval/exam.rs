use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use vlm::eval::exam::{Exam, Manner, Report, Subject};
use vlm::recipe::{Format, SourceConfig};

use super::log::Log;
use crate::common::{Common, frame_count, positive};
use crate::progress::Tally;

/// The options of each task that is scored item by item.
#[derive(Args)]
pub struct Sitting {
    /// The annotations, or the folder of a format that has none
    #[arg(value_name = "DATA")]
    data: PathBuf,
    /// Any `format` of a recipe's data [default: the task's own, or by the extension: jsonl, csv or tsv]
    #[arg(long, value_parser = format)]
    format: Option<Format>,
    /// The folder of the pictures or videos [default: that of the annotations]
    #[arg(long, value_name = "DIR")]
    images: Option<PathBuf>,
    /// VQA's annotations
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    /// Features from `vlm regions` or bottom-up attention, for a model that reads those
    #[arg(long, value_name = "FILE|DIR")]
    features: Option<PathBuf>,
    /// COCO's instances, for a model that reads boxes or tags
    #[arg(long, value_name = "FILE")]
    boxes: Option<PathBuf>,
    /// A file that lists the pictures to use, one a line
    #[arg(long, value_name = "FILE")]
    split: Option<PathBuf>,
    /// The splits to use, where the annotations name them, separated by commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    splits: Option<Vec<String>>,
    /// Use only the first N items
    #[arg(long, value_name = "N", value_parser = positive())]
    limit: Option<usize>,
    /// What a multimodal language model is told, with {} for any question [default: the task's own]
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// Show it each picture whole: many times faster, and blind to fine detail
    #[arg(long)]
    no_tiles: bool,
    /// The width of a composed model's beam search
    #[arg(long, value_name = "N", default_value_t = Manner::default().beams, value_parser = positive())]
    beams: usize,
    /// The most tokens in a reply
    #[arg(long, value_name = "N", default_value_t = Manner::default().max_tokens, value_parser = positive())]
    max_tokens: usize,
    /// The frames that are sampled from a video [default: as in training, or 4]
    #[arg(long, value_name = "T", value_parser = frame_count())]
    frames: Option<usize>,
    /// Write every reply to this file, as JSON Lines; FILE.partial has them meanwhile
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn format(name: &str) -> serde_json::Result<Format> {
    serde_json::from_value(name.to_lowercase().into())
}

/// The one that a file's extension names.
pub fn format_of(path: &Path) -> Option<Format> {
    format(path.extension()?.to_str()?).ok()
}

impl Sitting {
    pub fn run(&self, subject: Subject, native: Format, out: &mut impl Write) -> anyhow::Result<()> {
        let exam = Exam::new(subject, self.source(native).open()?).with_limit(self.limit.unwrap_or(usize::MAX));
        let mut log = Log::create(self.out.as_deref())?;
        let &Self { beams, max_tokens, frames, .. } = self;
        let manner = Manner { prompt: self.prompt.clone(), tiles: !self.no_tiles, beams, max_tokens, frames };
        let mut model =
            self.common.options().load_respondent(self.common.model_or(vlm::DEFAULT_ASSISTANT), subject, &manner)?;
        let mut tally = Tally::new(None);
        let report = exam.run(&mut *model, |outcome| {
            if let Ok(Some(response)) = tally.record(outcome.map_err(Into::into)) {
                log.append(&[response]);
            }
        })?;
        tally.finish("no item was read")?;
        let logged = log.finish();
        if self.common.json { writeln!(out, "{}", serde_json::to_string(&report)?) } else { print(&report, out) }?;
        Ok(logged?)
    }

    fn source(&self, native: Format) -> SourceConfig {
        let mut source = SourceConfig::new(self.format.or(format_of(&self.data)).unwrap_or(native), &self.data);
        [source.pictures, source.answers, source.features, source.boxes, source.list] =
            [&self.images, &self.answers, &self.features, &self.boxes, &self.split].map(Clone::clone);
        source.splits = self.splits.clone();
        source
    }
}

fn print(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{} items", report.items)?;
    report
        .scores
        .iter()
        .try_for_each(|(&name, score)| writeln!(out, "{score:6.*}  {name}", if name == "mae" { 3 } else { 1 }))?;
    report.by_type.iter().try_for_each(|(kind, score)| writeln!(out, "{score:6.1}    {}", kind.escape_debug()))
}
