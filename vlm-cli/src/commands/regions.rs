use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use serde_json::json;
use vlm::extract::{DEFAULT_DETECTOR, DEFAULT_FRAME_ENCODER, Extraction, Selecting};

use crate::common::Common;
use crate::progress::Tally;

/// Store the region features of a folder's pictures, or the window features of its videos
#[derive(Args)]
#[command(
    after_help = "--model is a DETR (default: facebook/detr-resnet-50), or the file of torchvision's Faster R-CNN.\n\
    With --motion, it is a ResNet (default: microsoft/resnet-50).\n\nExample: vlm regions photos --out regions.tsv --draw boxes"
)]
pub struct Regions {
    /// A folder, searched recursively, or one file
    path: PathBuf,
    /// The file to write, which recipes and `vlm eval` read as features
    #[arg(long, value_name = "FILE.tsv")]
    out: PathBuf,
    /// The most regions of each picture, the likeliest first
    #[arg(long, value_name = "N", default_value_t = Selecting::default().most, value_parser = RangedU64ValueParser::<usize>::new().range(1..=100))]
    top: usize,
    /// Only regions above this score are named in the tags, and drawn
    #[arg(long, value_name = "P", default_value_t = Selecting::default().threshold)]
    threshold: f32,
    /// Draw each picture with its boxes into this folder, as SVG
    #[arg(long, value_name = "DIR")]
    draw: Option<PathBuf>,
    /// Read videos: describe each two seconds by a ResNet and by PyTorchVideo's SlowFast, whose weights are in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["top", "threshold", "draw"])]
    motion: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Regions {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let (extraction, options, mut tally) = (Extraction::new(&self.path), self.common.options(), Tally::new(None));
        extraction.check(&self.out)?;
        let hear = |outcome: vlm::data::Result<&str>| drop(tally.record(outcome.map(drop).map_err(Into::into)));
        let stored = if let Some(motion) = &self.motion {
            let extractor = options.load_window_extractor(self.common.model_or(DEFAULT_FRAME_ENCODER), motion)?;
            extraction.store_windows(&extractor, &self.out, hear)?
        } else {
            super::require_pictures(std::slice::from_ref(&self.path))?;
            let selecting = Selecting { most: self.top, threshold: self.threshold, drawings: self.draw.as_deref() };
            extraction.store_regions(
                &options.load_detector(self.common.model_or(DEFAULT_DETECTOR))?,
                selecting,
                &self.out,
                hear,
            )?
        };
        tally.finish("nothing was read")?;
        Ok(match self.common.json {
            true => writeln!(out, "{}", json!({"stored": stored, "skipped": tally.skipped})),
            false => writeln!(out, "wrote the features of {stored} files to {}", self.out.display()),
        }?)
    }
}
