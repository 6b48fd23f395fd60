use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vlm_core::Error;

/// How a [`Run`](super::Run) batches, validates and saves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct RunConfig {
    /// The samples that go through the model at once.
    pub batch_size: usize,
    /// The batches in a step. The gradient is that of all their samples as one batch, and a contrastive loss compares them all.
    pub accumulation: usize,
    /// Whether pictures are cropped and mirrored at random.
    pub augment: bool,
    /// The frames that are sampled from a clip.
    pub frames: usize,
    /// For a multimodal language model: the question that a caption answers.
    pub prompt: String,
    /// For the same: whether pictures are split into tiles, at many times the cost.
    pub tiles: bool,
    /// The steps between validations; without it, a tenth of all.
    pub validate_every: Option<usize>,
    /// The most samples of each held-out source that a validation reads.
    pub validation_samples: usize,
    /// The steps between checkpoints. There is also one after each validation, and one every five minutes.
    pub checkpoint_every: Option<usize>,
    /// The most disk space for the outputs of frozen encoders, in gigabytes; 0 keeps none.
    pub frozen_gb: f64,
}

impl Default for RunConfig {
    fn default() -> Self {
        Self {
            batch_size: 32,
            accumulation: 1,
            augment: false,
            frames: 4,
            prompt: "Describe the image.".into(),
            tiles: false,
            validate_every: None,
            validation_samples: 1024,
            checkpoint_every: None,
            frozen_gb: 8.0,
        }
    }
}

impl RunConfig {
    pub(super) fn check(&self) -> vlm_core::Result<()> {
        Error::check_range("batch_size", self.batch_size, 1..=1 << 16)?;
        Error::check_range("accumulation", self.accumulation, 1..=(1 << 16) / self.batch_size)?;
        Error::check_range("frames", self.frames, 1..=vlm_data::video::MAX_FRAMES)?;
        Error::check_range("frozen_gb", self.frozen_gb, 0.0..=1e6)?;
        let [validate, checkpoint] = [self.validate_every, self.checkpoint_every].map(|steps| steps.unwrap_or(1));
        Error::check_sizes(&[
            ("validate_every", validate),
            ("checkpoint_every", checkpoint),
            ("validation_samples", self.validation_samples),
        ])
    }

    /// Those that a resumed run must keep.
    pub(super) fn lasting(&self) -> Value {
        let Self { batch_size, accumulation, augment, frames, prompt, tiles, validation_samples, .. } = self;
        json!({
            "batch_size": batch_size, "accumulation": accumulation, "augment": augment, "frames": frames,
            "prompt": prompt, "tiles": tiles, "validation_samples": validation_samples,
        })
    }
}
