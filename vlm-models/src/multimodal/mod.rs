//! Language models that read pictures: a vision encoder, a connector and a causal language model.

mod decoder;
mod family;
mod instruct_blip;
mod intern_vl;
mod lesson;
mod llava;
mod load;
mod origin;
mod processor;
mod smol_vlm;

use burn::module::Module;
use burn::tensor::{Device, Tensor};
pub use lesson::{Lesson, LessonSettings};
pub use origin::MultimodalOrigin;
pub use processor::MultimodalProcessor;
use vlm_adapters::Aggregation;
use vlm_core::{AnyConnector, Precision, Text, Visual};
use vlm_encoders::{LanguageModel, PatchEncoder};

use crate::network;

/// A language model with eyes: SmolVLM, LLaVA-1.5, InternVL or InstructBLIP, or parts of your own.
#[derive(Module, Debug)]
pub struct Multimodal {
    /// Turns a picture into tokens.
    pub vision: PatchEncoder,
    /// Turns those into the language model's.
    pub connector: AnyConnector,
    /// Reads them among the words.
    pub language: LanguageModel,
}

/// FreeVA: how a video's frames become one run of tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Montage {
    /// How they are joined.
    pub aggregation: Aggregation,
    /// Whether that comes before [`Connector::connect`](vlm_core::Connector::connect), and not after it.
    pub before_connector: bool,
}

/// Every token of every frame, which is also how a single picture is shown.
impl Default for Montage {
    fn default() -> Self {
        Aggregation::Dense.into()
    }
}

impl From<Aggregation> for Montage {
    fn from(aggregation: Aggregation) -> Self {
        Self { aggregation, before_connector: false }
    }
}

impl Multimodal {
    /// The part of the work that no question or aggregation changes: `[pictures, 3, height, width]` to `[pictures, tokens, width]`.
    ///
    /// # Errors
    ///
    /// If the parts do not take the pictures.
    pub fn look(&self, pixels: Tensor<4>) -> vlm_core::Result<Tensor<3>> {
        self.connector.part().look(&self.vision, &Visual::Pixels(pixels))
    }

    /// What [`look`](Self::look) gave for a picture, or for a video's frames, as the language model's tokens, `[length, width]`.
    ///
    /// # Errors
    ///
    /// As [`Aggregation::apply`], and if the connector refuses the question.
    pub fn tokens(&self, frames: Tensor<3>, montage: Montage, question: Option<&Text>) -> vlm_core::Result<Tensor<2>> {
        let (connector, aggregation) = (self.connector.part(), montage.aggregation);
        if montage.before_connector {
            return Ok(connector.connect(aggregation.apply(frames)?.unsqueeze(), question)?.squeeze_dim(0));
        }
        aggregation.apply(connector.connect(frames, question)?)
    }

    /// How many [`tokens`](Self::tokens) that is, for pictures of the encoder's own size; 0 if the aggregation leaves none.
    pub fn length(&self, frames: usize, montage: Montage) -> usize {
        let (connector, patches) = (self.connector.part(), self.vision.patches());
        let seen = connector.seen_length(self.vision.length() - patches, patches);
        if !montage.before_connector {
            return montage.aggregation.length(frames, connector.connected_length(seen));
        }
        match montage.aggregation.length(frames, seen) {
            0 => 0,
            aggregated => connector.connected_length(aggregated),
        }
    }

    /// Prepares it for fast inference on `device`, where it is; see [`vlm_core::pack`].
    #[must_use]
    pub fn pack(self, precision: Precision, device: &Device) -> Self {
        network::pack(self, precision, device)
    }
}
