//! TimeSformer.

use burn::module::Module;
use burn::tensor::{Device, Tensor};
use serde::Deserialize;
use serde_json::json;
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::{Init, Position, VisionEncoder, Visual};
use vlm_data::picture::ImageProcessor;
use vlm_encoders::{SpaceTimeEncoder, SpaceTimeEncoderConfig};

use super::{FromPretrained, Source, vit};
use crate::image_settings::{self, Defaults};
use crate::settings::Size;
use crate::weights::{self, Checkpoint, KeyMap};
use crate::{Error, ModelFiles, Result};

/// What a model of clips needs before and after its network.
#[derive(Debug, Clone)]
pub struct VideoProcessor {
    /// Prepares each frame.
    pub images: ImageProcessor,
    /// The frames of a clip that it was trained on.
    pub frames: usize,
    /// The names of its classes, if it has a classifier.
    pub labels: Vec<String>,
}

/// TimeSformer with its classifier.
#[derive(Module, Debug)]
pub struct VideoClassifier {
    encoder: SpaceTimeEncoder,
    classifier: Linear,
}

impl VideoClassifier {
    /// Each class's logit, `[clips, classes]`.
    ///
    /// # Errors
    ///
    /// If the input is not clips that the encoder takes.
    pub fn logits(&self, clips: &Visual) -> vlm_core::Result<Tensor<2>> {
        Ok(self.classifier.forward(self.encoder.encode_position(clips, Position::First)?.values().squeeze_dim(1)))
    }
}

#[derive(Deserialize)]
struct Settings {
    num_frames: Size<1024>,
    attention_type: String,
}

/// Loads TimeSformer, such as `facebook/timesformer-base-finetuned-k400`.
impl FromPretrained for SpaceTimeEncoder {
    type Processor = VideoProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, VideoProcessor)> {
        load(files, "", device, |encoder, _, _| encoder)
    }
}

/// Loads the same checkpoints, with their head.
impl FromPretrained for VideoClassifier {
    type Processor = VideoProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, VideoProcessor)> {
        load(files, "encoder.", device, |encoder, classes, init| Self {
            classifier: LinearConfig::new(encoder.profile().width, classes).init(init),
            encoder,
        })
    }
}

/// `build` puts the encoder at the path `start`.
fn load<M: Module>(
    files: &ModelFiles,
    start: &'static str,
    device: &Device,
    build: impl FnOnce(SpaceTimeEncoder, usize, &mut Init) -> M,
) -> Result<(M, VideoProcessor)> {
    let source = Source::open(files)?;
    if source.model_type != "timesformer" {
        return Err(source.unsupported("a TimeSformer, such as facebook/timesformer-base-finetuned-k400"));
    }
    let Settings { num_frames: Size(frames), attention_type } =
        source.settings(json!({"num_frames": 8, "attention_type": "divided_space_time"}))?;
    if attention_type != "divided_space_time" {
        return Err(Error::content(
            &source.path,
            "its attention is not supported; use a model with `divided_space_time`",
        ));
    }
    let (patches, labels) = (vit::config(&source, &source.config, [224, 16], 1e-6)?, source.labels()?);
    let (images, path) = image_settings::read(files, Defaults::VideoMae)?;
    image_settings::check_size(&images, patches.image_size, patches.patch_size).map_err(Error::settings(&path))?;
    let config = SpaceTimeEncoderConfig::new(patches.image_size, patches.patch_size, frames, patches.transformer);
    let init = &mut Init::new(device, 0);
    let module = build(config.init(init).map_err(Error::settings(&source.path))?, labels.len(), init);

    let mut checkpoint = Checkpoint::open(files)?;
    checkpoint.strip("timesformer.");
    let width = checkpoint.size("layernorm.weight", 0)?;
    (0..config.transformer.depth)
        .for_each(|layer| checkpoint.make(&format!("{start}layers.{layer}.time_output.gain"), &[vec![1.0; width]]));
    let own = KeyMap { stacks: vit::QKV.into(), ..vit::keys(&[&NAMES[..], &vit::VIT_NAMES].concat()) };
    let keys = KeyMap { parts: vec![(start, own)], ignored: vec!["classifier."], ..KeyMap::default() };
    let (module, _) = weights::load(module, &checkpoint, &keys)?;
    files.remember();
    Ok((module, VideoProcessor { images, frames, labels }))
}

const NAMES: [(&str, &str); 10] = [
    ("patches.patches.", "patches."),
    ("patches.class_token", "class_token"),
    ("patches.positions", "positions"),
    ("times", "embeddings.time_embeddings"),
    ("output_norm.", "layernorm."),
    ("layers.", "encoder.layer."),
    ("time_norm.", "temporal_layernorm."),
    ("time_output.", "temporal_dense."),
    ("time.output.", "temporal_attention.output.dense."),
    ("time.", "temporal_attention.attention."),
];
