//! Pretrained encoders and detectors, as parts for a composed model.

mod bert;
mod detr;
mod resnet;
mod vit;

use std::path::{Path, PathBuf};

use burn::module::Module;
use burn::tensor::Device;
use serde::de::DeserializeOwned;
use serde_json::Value;
use vlm_core::{AnyVision, Init, Precision, pack};
use vlm_data::picture::ImageProcessor;
use vlm_encoders::{PatchEncoder, ResNet};

pub use detr::DetectorProcessor;

use crate::settings::{read_config, with_defaults};
use crate::weights::{self, Checkpoint, KeyMap};
use crate::{Error, Hub, ModelFiles, Result};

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

/// Whatever [`PatchEncoder`] or [`ResNet`] loads.
impl FromPretrained for AnyVision {
    type Processor = ImageProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, ImageProcessor)> {
        if Source::open(files)?.model_type == "resnet" {
            ResNet::from_files(files, device).map(|(encoder, processor)| (Self::new(encoder), processor))
        } else {
            PatchEncoder::from_files(files, device).map(|(encoder, processor)| (Self::new(encoder), processor))
        }
    }
}

/// A checkpoint whose config has been read.
struct Source<'a> {
    files: &'a ModelFiles,
    path: PathBuf,
    config: Value,
    model_type: String,
}

impl<'a> Source<'a> {
    fn open(files: &'a ModelFiles) -> Result<Self> {
        let path = files.get("config.json")?;
        read_config(&path).map(|(config, model_type)| Self { files, path, config, model_type })
    }

    fn is_dual_encoder(&self) -> bool {
        crate::families::find(&self.model_type).is_some()
    }

    fn unsupported(self, supported: &'static str) -> Error {
        Error::UnsupportedModel { path: self.path, model_type: self.model_type, supported }
    }

    fn settings<T: DeserializeOwned>(&self, defaults: Value) -> Result<T> {
        with_defaults(&self.path, defaults, &self.config)
    }

    /// Builds a module and gives it its weights. A checkpoint with a head has them under `prefix`.
    fn load<M: Module>(
        &self,
        build: impl FnOnce(&mut Init) -> vlm_core::Result<M>,
        mut keys: KeyMap,
        prefix: &'static str,
        device: &Device,
    ) -> Result<M> {
        let module = build(&mut Init::new(device, 0)).map_err(Error::settings(&self.path))?;
        let checkpoint = Checkpoint::open(self.files)?;
        if !prefix.is_empty() && checkpoint.names().any(|name| name.starts_with(prefix)) {
            keys.prefix = prefix;
        }
        let (module, _) = weights::load(module, &checkpoint, &keys)?;
        self.files.remember();
        Ok(module)
    }
}

/// The names in the layers of BERT, which ViT and DINOv2 follow.
const BERT_LAYERS: [(&str, &str); 4] = [
    ("transformer.blocks.", "encoder.layer."),
    ("attention.sublayer.output.", "attention.output.dense."),
    ("feed_forward.sublayer.up.", "intermediate.dense."),
    ("feed_forward.sublayer.down.", "output.dense."),
];
