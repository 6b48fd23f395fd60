//! Language models that read pictures: a vision encoder, a connector and a causal language model.

mod config;
mod keys;
mod processor;

use burn::module::Module;
use burn::tensor::{Device, Tensor};
pub use processor::MultimodalProcessor;
use vlm_adapters::{Aggregation, Projector};
use vlm_core::{Init, Layout, Precision, VisionEncoder, Visual};
use vlm_encoders::{LanguageModel, PatchEncoder};

use crate::weights::{self, Checkpoint};
use crate::{Error, FromPretrained, ModelFiles, Result, network};

/// A language model with eyes: SmolVLM, Idefics3 or LLaVA-1.5, or parts of your own.
#[derive(Module, Debug)]
pub struct Multimodal {
    /// Turns a picture into tokens.
    pub vision: PatchEncoder,
    /// Turns those into the language model's.
    pub connector: Projector,
    /// Reads them among the words.
    pub language: LanguageModel,
}

impl Multimodal {
    /// How many tokens a picture or a tile becomes.
    pub fn tokens_per_picture(&self) -> usize {
        self.vision.patches() / self.connector.patches_per_token()
    }

    /// The vision encoder's part of the work: `[pictures, 3, height, width]` to `[pictures, tokens, width]`, as the connector's maps take them.
    ///
    /// # Errors
    ///
    /// If the parts do not take the pictures.
    pub fn look(&self, pixels: Tensor<4>) -> vlm_core::Result<Tensor<3>> {
        let patches = self.vision.encode(&Visual::Pixels(pixels), None)?.content();
        let (&Layout::Grid { rows, cols, .. }, [pictures, _, width]) = (patches.layout(), patches.dims()) else {
            unreachable!("patches make a grid")
        };
        self.connector.group(patches.values().reshape([pictures, rows, cols, width]))
    }

    /// FreeVA: what [`look`](Self::look) gave for a video's frames, as one run of the language model's tokens, `[length, width]`.
    /// They are aggregated after the connector's maps, unless `early`.
    ///
    /// # Errors
    ///
    /// As [`Aggregation::apply`].
    pub fn aggregate(&self, frames: Tensor<3>, aggregation: Aggregation, early: bool) -> vlm_core::Result<Tensor<2>> {
        if early {
            return Ok(self.connector.project(aggregation.apply(frames)?.unsqueeze()).squeeze_dim(0));
        }
        aggregation.apply(self.connector.project(frames))
    }

    /// Prepares it for fast inference on `device`, where it is; see [`vlm_core::pack`].
    #[must_use]
    pub fn pack(self, precision: Precision, device: &Device) -> Self {
        network::pack(self, precision, device)
    }
}

impl FromPretrained for Multimodal {
    type Processor = MultimodalProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, MultimodalProcessor)> {
        let config = config::Config::read(files.get("config.json")?)?;
        // The small files come first, so that a fault in them shows before the weights are downloaded.
        let processor = MultimodalProcessor::read(files, &config)?;
        let model = config.assemble(&mut Init::new(device, 0)).map_err(Error::settings(&config.path))?;
        let checkpoint = Checkpoint::open(files)?;
        let (mut model, _) = weights::load(model, &checkpoint, &keys::for_checkpoint(&config, &checkpoint))?;
        if let Some(depth) = config.feature_depth {
            model.vision = model.vision.up_to(depth).map_err(Error::settings(&config.path))?;
        }
        files.remember();
        Ok((model, processor))
    }
}
