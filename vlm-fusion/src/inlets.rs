use burn::module::Module;
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::{FusionProfile, Init, Tokens, Widths};

use crate::DualEncoder;
use crate::readout::Readout;

/// Brings each modality to a fusion's width. One that has that width already is left as it is,
/// so that a fusion can continue a pretrained encoder.
#[derive(Module, Debug)]
pub(crate) struct Inlets {
    vision: Option<Linear>,
    text: Option<Linear>,
    #[module(skip)]
    inputs: Widths,
    #[module(skip)]
    outputs: Widths,
}

impl Inlets {
    pub fn new(inputs: Widths, outputs: Widths, init: &mut Init) -> Self {
        Self {
            vision: LinearConfig::new(inputs.vision, outputs.vision).init_if_widths_differ(init),
            text: LinearConfig::new(inputs.text, outputs.text).init_if_widths_differ(init),
            inputs,
            outputs,
        }
    }

    /// With a linear map for each modality, even one that has the width already.
    pub fn projecting(inputs: Widths, outputs: Widths, init: &mut Init) -> Self {
        let vision = Some(LinearConfig::new(inputs.vision, outputs.vision).init(init));
        Self { vision, text: Some(LinearConfig::new(inputs.text, outputs.text).init(init)), inputs, outputs }
    }

    /// That of a two-way fusion whose embeddings are the means of what comes through the inlets.
    pub fn profile(&self) -> FusionProfile {
        let mut profile = FusionProfile::new(self.inputs, self.outputs);
        profile.embedding_width = Some(self.outputs.text).filter(|&width| width == self.outputs.vision);
        profile
    }

    /// A linear map of the mean is the mean of the map.
    pub fn as_dual_encoder(&self) -> Option<DualEncoder> {
        let vision = Readout::of_mean(self.vision.clone(), self.inputs.vision, self.outputs.vision);
        DualEncoder::new(vision, Readout::of_mean(self.text.clone(), self.inputs.text, self.outputs.text)).ok()
    }

    pub fn vision(&self, tokens: &Tokens) -> Tokens {
        through(&self.vision, tokens)
    }

    pub fn text(&self, tokens: &Tokens) -> Tokens {
        through(&self.text, tokens)
    }
}

fn through(inlet: &Option<Linear>, tokens: &Tokens) -> Tokens {
    inlet.iter().fold(tokens.clone(), |tokens, linear| tokens.map(|x| linear.forward(x)))
}

/// The methods of `Fusion` that every fusion with `inlets` and a `config` shares.
macro_rules! embeddings_and_spec {
    () => {
        fn embed_vision(&self, vision: &Tokens) -> Result<burn::tensor::Tensor<2>> {
            Ok(self.inlets.vision(vision).mean())
        }

        fn embed_text(&self, text: &Tokens) -> Result<burn::tensor::Tensor<2>> {
            Ok(self.inlets.text(text).mean())
        }

        fn spec(&self) -> Option<vlm_core::Spec> {
            vlm_core::Spec::of(&self.config)
        }
    };
}
pub(crate) use embeddings_and_spec;
