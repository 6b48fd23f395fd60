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
    /// Whether each modality passes through the fusion's layers alone before it is embedded, as in BLIP and VLMo.
    #[config(default = false)]
    pub through_fusion: bool,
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
        let (FusionProfile { inputs, outputs, .. }, through_fusion) = (fusion.profile(), self.through_fusion);
        Ok(Hybrid {
            dual: self.dual.init(if through_fusion { outputs } else { inputs }, init)?,
            fusion,
            through_fusion,
        })
    }
}

/// A dual encoder followed by a fusion encoder, as in ALBEF and FLAVA: the first retrieves, and the second reasons.
#[derive(Module, Debug)]
pub struct Hybrid<F> {
    dual: DualEncoder,
    fusion: F,
    #[module(skip)]
    through_fusion: bool,
}

impl<F: Fusion> Hybrid<F> {
    /// Joins the two, of which `dual` may be pretrained.
    ///
    /// # Errors
    ///
    /// If they take tokens of different widths.
    pub fn new(dual: DualEncoder, fusion: F) -> Result<Self> {
        match [dual.profile().inputs, fusion.profile().inputs] {
            [first, second] if first == second => Ok(Self { dual, fusion, through_fusion: false }),
            [first, second] => Err(Error::Refused(format!(
                "the dual encoder takes {first:?}, and the fusion after it {second:?}; build both for the same encoders"
            ))),
        }
    }

    /// The fusion after the dual encoder.
    pub fn fusion(&self) -> &F {
        &self.fusion
    }

    /// The dual encoder, if it reads the encoders' own tokens.
    pub(crate) fn direct(&self) -> Option<&DualEncoder> {
        (!self.through_fusion).then_some(&self.dual)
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
        self.dual.embed_vision(&if self.through_fusion { self.fusion.vision_alone(vision)? } else { vision.clone() })
    }

    fn embed_text(&self, text: &Tokens) -> Result<Tensor<2>> {
        self.dual.embed_text(&if self.through_fusion { self.fusion.text_alone(text)? } else { text.clone() })
    }

    fn spec(&self) -> Option<Spec> {
        Spec::around(
            &HybridConfig::new(self.dual.config()).with_through_fusion(self.through_fusion),
            self.fusion.spec(),
        )
    }
}
