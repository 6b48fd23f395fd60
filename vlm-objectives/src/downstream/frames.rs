use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, FrameLabels, Init, Loss, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, Selection,
    Visual, VisualKind,
};

use super::{beside_pooled, classify};
use crate::frame_order::by_frame;
use crate::heads::Head;
use crate::requirements;

/// The settings of [`FrameClassification`].
#[derive(Config, Debug)]
pub struct FrameClassificationConfig {
    /// The number of classes, with any background.
    pub classes: usize,
}

impl PartConfig for FrameClassificationConfig {
    const KIND: &'static str = "frame-classification";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET))
    }
}

impl ObjectiveConfig for FrameClassificationConfig {
    type Objective = FrameClassification;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<FrameClassification> {
        if model.vision.takes != VisualKind::Regions {
            requirements::require_frames(model)?;
        }
        Error::check_sizes(&[("classes", self.classes)])?;
        let width = model.fusion.outputs.vision + model.fusion.pooled_width;
        Ok(FrameClassification { head: Head::new(width, width, self.classes, init)? })
    }
}

/// Classifies each frame of a clip, or each stored window of one, against its [`FrameLabels`]. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct FrameClassification {
    head: Head,
}

impl FrameClassification {
    /// `[batch, frames, classes]`.
    ///
    /// # Errors
    ///
    /// If the batch has no frames, or the model fails.
    pub fn logits(&self, pass: &Pass) -> Result<Tensor<3>> {
        let ([_, frames], fused) = (real_frames(pass)?.dims(), pass.fused()?);
        Ok(beside_pooled(&self.head, by_frame(&fused.streams.vision, frames)?, fused.pooled))
    }
}

fn real_frames(pass: &Pass) -> Result<Selection> {
    match pass.batch().visual() {
        Visual::Regions(_, windows) => Ok(windows.real().clone()),
        other => Ok(other.frames()?.1),
    }
}

impl Objective for FrameClassification {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let (logits, real) = (self.logits(pass)?, real_frames(pass)?);
        let [clips, frames, classes] = logits.dims();
        let mut labels = vec![None; clips * frames];
        for (clip, own) in pass.batch().optional_field::<FrameLabels>().enumerate() {
            let (Some(FrameLabels(own)), count) = (own, real.in_row(clip).count()) else { continue };
            if own.len() != count || own.iter().flatten().any(|&class| class >= classes) {
                return Err(Error::Input(format!(
                    "the `FrameLabels` of sample {clip} must be {count} classes below {classes}"
                )));
            }
            real.in_row(clip).zip(own).for_each(|(frame, &class)| labels[clip * frames + frame] = class);
        }
        Ok(classify(logits.flatten(0, 1), labels.into_iter()))
    }
}
