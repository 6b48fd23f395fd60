use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::PoolingConfig;
use vlm_core::ops::unit_length;
use vlm_core::{Fused, Fusion, FusionProfile, Init, PartConfig, Result, Spec, Streams, Tokens, Widths};

use crate::ReadoutConfig;
use crate::readout::Readout;

/// The settings of a [`DualEncoder`].
#[derive(Config, Debug)]
pub struct DualEncoderConfig {
    /// For pictures.
    pub vision: ReadoutConfig,
    /// For texts.
    pub text: ReadoutConfig,
}

impl PartConfig for DualEncoderConfig {
    const KIND: &'static str = "dual-encoder";

    fn template() -> Option<Self> {
        Some(Self::new(ReadoutConfig::template(), ReadoutConfig::template()))
    }
}

impl DualEncoderConfig {
    /// Each side's mean token, projected to `width`. This suits every encoder.
    pub fn projecting(width: usize) -> Self {
        let readout = ReadoutConfig::new(PoolingConfig::Mean).with_projection(Some(width));
        Self::new(readout.clone(), readout)
    }

    /// Creates the fusion, for tokens of the given widths.
    ///
    /// # Errors
    ///
    /// If a side's settings do not fit its tokens, or the two give vectors of different widths.
    pub fn init(&self, inputs: Widths, init: &mut Init) -> Result<DualEncoder> {
        DualEncoder::new(self.vision.init(inputs.vision, init)?, self.text.init(inputs.text, init)?)
    }
}

/// The modalities meet only as two vectors in one space, as in CLIP.
///
/// Tokens pass through unmixed. A pair's pooled vector is the two embeddings' element-wise product.
#[derive(Module, Debug)]
pub struct DualEncoder {
    pub(crate) vision: Readout,
    pub(crate) text: Readout,
}

impl DualEncoder {
    pub(crate) fn new(vision: Readout, text: Readout) -> Result<Self> {
        Readout::check_pair(&vision, &text).map(|()| Self { vision, text })
    }

    pub(crate) fn config(&self) -> DualEncoderConfig {
        DualEncoderConfig::new(self.vision.config.clone(), self.text.config.clone())
    }
}

impl Fusion for DualEncoder {
    fn profile(&self) -> FusionProfile {
        let widths = Widths { vision: self.vision.token_width, text: self.text.token_width };
        let mut profile = FusionProfile::new(widths, widths);
        (profile.pooled_width, profile.embedding_width) = (self.text.width(), Some(self.text.width()));
        (profile.text_reads_vision, profile.vision_reads_text) = (false, false);
        profile
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        let product = unit_length(self.vision.forward(&streams.vision)) * unit_length(self.text.forward(&streams.text));
        Ok(Fused { pooled: product * self.text.width() as f32, streams })
    }

    fn embed_vision(&self, vision: &Tokens) -> Result<Tensor<2>> {
        Ok(self.vision.forward(vision))
    }

    fn embed_text(&self, text: &Tokens) -> Result<Tensor<2>> {
        Ok(self.text.forward(text))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config())
    }
}
