use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::{
    Boxes, Error, Init, Layout, Loss, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Referent, Result, Rng,
    VisualKind,
};

use super::{LEFT_OUT, beside_pooled, classify};
use crate::heads::Head;
use crate::requirements;

/// The settings of [`RegionChoice`].
#[derive(Config, Debug)]
pub struct RegionChoiceConfig {
    /// A sample teaches nothing unless some region overlaps its referent by more than this.
    #[config(default = 0.5)]
    pub least_overlap: f32,
}

impl PartConfig for RegionChoiceConfig {
    const KIND: &'static str = "region-choice";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for RegionChoiceConfig {
    type Objective = RegionChoice;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<RegionChoice> {
        let takes = model.vision.takes;
        let reason =
            format!("it needs boxes, and the vision encoder takes {takes}; use a `RegionEncoder` or a `RoiEncoder`");
        requirements::require(matches!(takes, VisualKind::Regions | VisualKind::Boxed), &reason)?;
        Error::check_range("least_overlap", self.least_overlap, 0.0..=0.99)?;
        let width = model.fusion.outputs.vision + model.fusion.pooled_width;
        Ok(RegionChoice { head: Head::new(width, width, 1, init)?, config: self.clone() })
    }
}

/// Referring expressions: a softmax over the regions, against the one that overlaps the [`Referent`] most. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct RegionChoice {
    head: Head,
    #[module(skip)]
    config: RegionChoiceConfig,
}

impl RegionChoice {
    /// Each region's logit, `[batch, regions]`, and the regions. That of padding is far below any.
    ///
    /// # Errors
    ///
    /// If the vision encoder's tokens are not regions, or the model fails.
    pub fn logits(&self, pass: &Pass) -> Result<(Tensor<2>, Boxes)> {
        let fused = pass.fused()?;
        let Layout::Regions(boxes) = fused.streams.vision.layout() else {
            return Err(Error::Refused(
                "the vision encoder's tokens have no boxes; give them `Layout::Regions`".into(),
            ));
        };
        let logits = beside_pooled(&self.head, fused.streams.vision.values(), fused.pooled).squeeze_dim::<2>(2);
        Ok((logits.mask_fill(boxes.real().to_tensor(&pass.device()).bool_not(), LEFT_OUT), boxes.clone()))
    }
}

impl Objective for RegionChoice {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let (logits, boxes) = self.logits(pass)?;
        let nearest = |(row, referent): (usize, Option<&Referent>)| {
            let wanted = referent?.0;
            let overlaps = boxes.real().in_row(row).map(|at| (at, Boxes::overlap(boxes.row(row)[at], wanted)));
            overlaps.filter(|it| it.1 > self.config.least_overlap).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
        };
        Ok(classify(logits, pass.batch().optional_field().enumerate().map(nearest)))
    }
}
