mod target;

use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::{
    Content, Error, Init, Loss, Mean, Objective, ObjectiveConfig, Padding, PartConfig, Pass, Profile, Result, Rng,
    Selection, Streams, Tokens,
};

use target::Truth;
pub use target::VisualTarget;

use crate::heads::Head;
use crate::{requirements, sampling};

/// The settings of [`MaskedVision`].
#[derive(Config, Debug)]
pub struct MaskedVisionConfig {
    /// What is predicted.
    pub target: VisualTarget,
    /// The share of content tokens to hide; at least one in each picture.
    #[config(default = 0.15)]
    pub rate: f32,
}

impl PartConfig for MaskedVisionConfig {
    const KIND: &'static str = "masked-vision";

    fn template() -> Option<Self> {
        Some(Self::new(VisualTarget::Features))
    }
}

impl ObjectiveConfig for MaskedVisionConfig {
    type Objective = MaskedVision;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<MaskedVision> {
        requirements::require_vision_reads_text(model)?;
        requirements::require(model.vision.hides, "the vision encoder cannot hide its content; use one that can")?;
        Error::check_range("rate", self.rate, 0.0..=1.0)?;
        let (width, outputs) = (model.fusion.outputs.vision, self.target.outputs(&model.vision)?);
        Ok(MaskedVision { head: Head::new(width, width, outputs, init)?, config: self.clone() })
    }
}

/// MVM: hides patches, cells, regions or frames before the encoder mixes them, and predicts them
/// from the rest and the text. Tags, which would name what is hidden, are hidden too.
#[derive(Module, Debug)]
pub struct MaskedVision {
    head: Head,
    #[module(skip)]
    config: MaskedVisionConfig,
}

impl MaskedVision {
    /// Hides the `hidden` content tokens, and gives a prediction for each; `None` if none is hidden.
    ///
    /// # Errors
    ///
    /// If `hidden` does not fit the content tokens, or the model fails.
    pub fn predict(&self, pass: &Pass, hidden: &Selection) -> Result<Option<Tensor<2>>> {
        let unseen = |tags: Tokens| {
            let nothing = Selection::from_fn(tags.positions(), |_, _| false);
            tags.with_padding(Padding::around(nothing))
        };
        let vision = pass.model().encode_vision(pass.batch().visual(), Some(hidden))?;
        let streams = Streams { vision, text: pass.text()?, tags: pass.tags()?.map(unseen).transpose()? };
        let content = pass.model().fuse(streams)?.streams.vision.content();
        Ok(hidden.take(content.values())?.map(|states| self.head.forward(states)))
    }

    /// The loss when exactly the real ones among the `hidden` content tokens are hidden.
    ///
    /// # Errors
    ///
    /// As [`predict`](Self::predict), and if labels are missing or do not fit.
    pub fn loss_at(&self, pass: &Pass, hidden: &Selection) -> Result<Loss> {
        let real = pass.vision()?.content().real();
        self.score(pass, self.config.target.truth(pass, &real)?, &hidden.within(&real)?)
    }

    fn score(&self, pass: &Pass, truth: Truth, hidden: &Selection) -> Result<Loss> {
        match self.predict(pass, hidden)? {
            Some(predictions) => truth.loss(predictions, hidden),
            None => Ok(Mean::empty(&pass.device()).into()),
        }
    }
}

impl Objective for MaskedVision {
    fn takes(&self, content: Content) -> bool {
        content != Content::Texts
    }

    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let (real, MaskedVisionConfig { target, rate }) = (pass.vision()?.content().real(), self.config.clone());
        let truth = target.truth(pass, &real)?;
        let hidden = match &truth {
            // A code could be copied from any token that shares it.
            Truth::Labels(codes) if target == VisualTarget::Codes => sampling::some_groups_of(&real, codes, rate, rng),
            _ => sampling::some_of(&real, rate, rng),
        };
        self.score(pass, truth, &hidden)
    }
}
