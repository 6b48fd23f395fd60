use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use vlm::eval::exam::Manner;
use vlm::eval::{Recall, RetrievalReport};
use vlm::recipe::{Format, SourceConfig};
use vlm::{Predictor, Towers};

use super::exam::{format, format_of};
use crate::common::{Common, frame_count};
use crate::progress::Tally;

/// Recall at 1, 5 and 10, from captions to pictures and back
#[derive(Args)]
#[command(after_help = "Example: vlm eval retrieval --images val2017 --captions captions_val2017.json")]
pub struct Retrieval {
    /// The folder that holds the pictures or videos
    #[arg(long, value_name = "DIR")]
    images: PathBuf,
    /// Flickr's token file, or COCO's caption JSON
    #[arg(long, value_name = "FILE")]
    captions: PathBuf,
    /// A file that lists the pictures to use, one a line [default: every captioned picture]
    #[arg(long, value_name = "FILE")]
    split: Option<PathBuf>,
    /// For a fused model: put each query's K nearest in order by its matching head
    #[arg(long, value_name = "K")]
    rerank: Option<usize>,
    /// For a fused model: any `format` of a recipe's data, such as video-captions [default: COCO's or Flickr's, or by the extension]
    #[arg(long, value_parser = format)]
    format: Option<Format>,
    /// For a fused model: the splits to use, where the annotations name them, separated by commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    splits: Option<Vec<String>>,
    /// For a fused model that reads boxes or tags: COCO's instances
    #[arg(long, value_name = "FILE")]
    boxes: Option<PathBuf>,
    /// For a fused model that reads region features: their file
    #[arg(long, value_name = "FILE|DIR")]
    features: Option<PathBuf>,
    /// For a fused model: the frames that are sampled from a video [default: as in training, or 4]
    #[arg(long, value_name = "T", value_parser = frame_count())]
    frames: Option<usize>,
    #[command(flatten)]
    common: Common,
}

impl Retrieval {
    fn fused(&self, model: Predictor) -> anyhow::Result<RetrievalReport> {
        let mut source =
            SourceConfig::new(self.format.or(format_of(&self.captions)).unwrap_or(Format::Coco), &self.captions);
        (source.pictures, source.list, source.features) =
            (Some(self.images.clone()), self.split.clone(), self.features.clone());
        (source.splits, source.boxes) = (self.splits.clone(), self.boxes.clone());
        let (model, mut tally) =
            (model.with_manner(Manner { frames: self.frames, ..Manner::default() })?, Tally::new(None));
        let hear = |outcome: vlm::data::Result<()>| drop(tally.record(outcome.map_err(Into::into)));
        let report = vlm::eval::reranked_retrieval(&model, &source.open()?, self.rerank.unwrap_or(0), hear)?;
        tally.finish("nothing was embedded").map(|()| report)
    }

    fn dual(&self) -> anyhow::Result<RetrievalReport> {
        if self.rerank.is_some()
            || self.format.is_some()
            || self.splits.is_some()
            || self.features.is_some()
            || self.boxes.is_some()
        {
            let problem = "--rerank, --format, --splits, --features and --boxes are for fused models, such as BLIP; leave them out";
            return Err(vlm::Error::Argument(problem.into()).into());
        }
        let data = vlm::data::read_captions(&self.captions, self.split.as_deref())?;
        let model = self.common.load(Towers::All)?;
        let mut tally = Tally::new(Some(data.iter().map(|item| 1 + item.captions.len()).sum()));
        let report = vlm::eval::retrieval(&model, &self.images, &data, |outcome| {
            drop(tally.record(outcome.map_err(Into::into)))
        })?;
        tally.finish("nothing was embedded").map(|()| report)
    }

    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let report = self.common.load_predictor()?.map_or_else(|| self.dual(), |model| self.fused(model))?;
        if self.common.json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?);
        }
        writeln!(out, "{} pictures, {} captions; recall in percent", report.images, report.captions)?;
        writeln!(out, "{:13} {:>6} {:>6} {:>6}", "", "R@1", "R@5", "R@10")?;
        for (name, Recall { r1, r5, r10 }) in
            [("text to image", report.text_to_image), ("image to text", report.image_to_text)]
        {
            writeln!(out, "{name} {r1:6.1} {r5:6.1} {r10:6.1}")?;
        }
        Ok(())
    }
}
