use std::path::{Path, PathBuf};

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use vlm::{Assistant, DeviceChoice, Embedder, Index, LoadOptions, ModelKind, Predictor, Towers};

use crate::progress;

/// The options that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// A folder, or a name on the Hugging Face Hub; NAME@REVISION pins a branch, tag or commit [default: google/siglip-base-patch16-224, or HuggingFaceTB/SmolVLM-256M-Instruct for answers]
    #[arg(long, value_name = "NAME|DIR")]
    pub model: Option<PathBuf>,
    /// Where the model runs: auto, cpu, ndarray, wgpu[:N] or cuda[:N]; see `vlm devices`
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// The numbers that products multiply; auto is half precision where the device has it, and f32 elsewhere
    #[arg(long, default_value = "auto")]
    precision: Precision,
    /// The most threads that work at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = count())]
    threads: Option<usize>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    Auto,
    F32,
    Bf16,
    F16,
}

impl Common {
    pub fn load(&self, towers: Towers) -> vlm::Result<Embedder> {
        self.options().towers(towers).load(self.model_or(vlm::DEFAULT_MODEL))
    }

    pub fn load_assistant(&self) -> vlm::Result<Assistant> {
        self.options().load_assistant(self.model_or(vlm::DEFAULT_ASSISTANT))
    }

    /// The model, if one is named that predicts through heads of its own.
    pub fn load_predictor(&self) -> vlm::Result<Option<Predictor>> {
        let (Some(model), options) = (&self.model, self.options()) else { return Ok(None) };
        (options.kind_of(model)? == ModelKind::Composed).then(|| options.load_predictor(model)).transpose()
    }

    /// An index knows its model, unless one is named.
    pub fn name_model(&self, index: Index) -> Index {
        self.model.iter().fold(index, Index::with_model)
    }

    pub fn model_or(&self, default: &'static str) -> &Path {
        self.model.as_deref().unwrap_or(Path::new(default))
    }

    pub fn options(&self) -> LoadOptions {
        let precision = match self.precision {
            Precision::Auto => vlm::Precision::Auto,
            Precision::F32 => vlm::Precision::F32,
            Precision::Bf16 => vlm::Precision::Bf16,
            Precision::F16 => vlm::Precision::F16,
        };
        Embedder::options()
            .device(self.device)
            .precision(precision)
            .threads(self.threads.unwrap_or(0))
            .on_download(progress::downloads())
    }
}

/// Parses a number of threads, callers or items.
pub fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1024)
}

/// Parses a number from 1 up.
pub fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

/// Parses how many of a video's frames are sampled.
pub fn frame_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=vlm::data::video::MAX_FRAMES as u64)
}
