use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::{Error, Fused, Fusion, FusionProfile, Init, PartConfig, Result, Spec, Streams, Tokens};

use crate::{DualEncoder, DualEncoderConfig};

/// The settings of a [`Hybrid`].
#[derive(Config, Debug)]
pub struct HybridConfig {
    /// What gives the embeddings.
    pub dual: DualEncoderConfig,
}

impl PartConfig for HybridConfig {
    const KIND: &'static str = "hybrid";

    fn template() -> Option<Self> {
        Some(Self::new(DualEncoderConfig::template()?))
    }
}

impl HybridConfig {
    /// Puts a new dual encoder in front of `fusion`.
    ///
    /// # Errors
    ///
    /// If the dual encoder's settings do not fit the fusion's inputs.
    pub fn init<F: Fusion>(&self, fusion: F, init: &mut Init) -> Result<Hybrid<F>> {
        Hybrid::new(self.dual.init(fusion.profile().inputs, init)?, fusion)
    }
}

/// A dual encoder followed by a fusion encoder, as in ALBEF and FLAVA: the first retrieves, and the second reasons.
#[derive(Module, Debug)]
pub struct Hybrid<F> {
    pub(crate) dual: DualEncoder,
    fusion: F,
}

impl<F: Fusion> Hybrid<F> {
    /// Joins the two, of which `dual` may be pretrained.
    ///
    /// # Errors
    ///
    /// If they take tokens of different widths.
    pub fn new(dual: DualEncoder, fusion: F) -> Result<Self> {
        match [dual.profile().inputs, fusion.profile().inputs] {
            [first, second] if first == second => Ok(Self { dual, fusion }),
            [first, second] => Err(Error::Refused(format!(
                "the dual encoder takes {first:?}, and the fusion after it {second:?}; build both for the same encoders"
            ))),
        }
    }
}

impl<F: Fusion> Fusion for Hybrid<F> {
    fn profile(&self) -> FusionProfile {
        let mut profile = self.fusion.profile();
        profile.embedding_width = self.dual.profile().embedding_width;
        profile
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        self.fusion.fuse(streams)
    }

    fn embed_vision(&self, vision: &Tokens) -> Result<Tensor<2>> {
        self.dual.embed_vision(vision)
    }

    fn embed_text(&self, text: &Tokens) -> Result<Tensor<2>> {
        self.dual.embed_text(text)
    }

    fn spec(&self) -> Option<Spec> {
        Spec::around(&HybridConfig::new(self.dual.config()), self.fusion.spec())
    }
}
