//! Pretrained encoders and detectors, as parts for a composed model.

pub(crate) mod bert;
mod detr;
mod faster_rcnn;
mod resnet;
mod slow_fast;
mod timesformer;
pub(crate) mod vit;

use std::path::Path;

use burn::module::Module;
use burn::tensor::Device;
use vlm_core::{AnyVision, Precision, pack};
use vlm_data::picture::ImageProcessor;
use vlm_encoders::{PatchEncoder, ResNet, SpaceTimeEncoder};

pub use detr::DetectorProcessor;
pub use timesformer::{VideoClassifier, VideoProcessor};

use crate::source::Source;
use crate::{Hub, ModelFiles, Result};

/// A part that loads from a checkpoint in transformers' format. A task's head in the checkpoint is left out.
pub trait FromPretrained: Module {
    /// What prepares its input.
    type Processor;

    /// Loads `model`, a folder or a name on the Hugging Face Hub, and [`pack`]s it in f32, which loses nothing.
    ///
    /// # Errors
    ///
    /// If a file cannot be had or is damaged, the model is of another type, or the tensors are not
    /// exactly those that the config describes.
    fn pretrained(model: impl AsRef<Path>, device: &Device) -> Result<(Self, Self::Processor)> {
        let (part, processor) = Self::from_files(&ModelFiles::open(model, &Hub::default())?, device)?;
        Ok((pack(part, Precision::F32), processor))
    }

    /// As [`pretrained`](Self::pretrained), from files that are open already, and not yet packed.
    ///
    /// # Errors
    ///
    /// As [`pretrained`](Self::pretrained).
    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, Self::Processor)>;
}

/// A network that is published as a lone file of weights. Its sizes are read from their shapes.
pub trait FromWeights: Module {
    /// What prepares its input.
    type Processor;

    /// Loads a file of PyTorch's, or of safetensors. It is not yet packed.
    ///
    /// # Errors
    ///
    /// If the file is damaged, or its tensors are not exactly those of such a network.
    fn from_weights(path: &Path, device: &Device) -> Result<(Self, Self::Processor)>;
}

/// Whatever [`PatchEncoder`], [`ResNet`] or [`SpaceTimeEncoder`] loads.
impl FromPretrained for AnyVision {
    type Processor = ImageProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, ImageProcessor)> {
        match Source::open(files)?.model_type.as_str() {
            "resnet" => ResNet::from_files(files, device).map(|(encoder, processor)| (Self::new(encoder), processor)),
            "timesformer" => {
                SpaceTimeEncoder::from_files(files, device).map(|(encoder, it)| (Self::new(encoder), it.images))
            }
            _ => PatchEncoder::from_files(files, device).map(|(encoder, processor)| (Self::new(encoder), processor)),
        }
    }
}

/// The names in the layers of BERT, which ViT and DINOv2 follow.
const BERT_LAYERS: [(&str, &str); 4] = [
    ("transformer.blocks.", "encoder.layer."),
    ("attention.sublayer.output.", "attention.output.dense."),
    ("feed_forward.sublayer.up.", "intermediate.dense."),
    ("feed_forward.sublayer.down.", "output.dense."),
];
