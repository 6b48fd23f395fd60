use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, Init, Loss, Mean, Objective, ObjectiveConfig, Padding, PartConfig, Pass, Profile, Result, Rng, Selection,
    Streams, Tokens, Visual, indices,
};

use crate::heads::Head;
use crate::{losses, requirements};

/// The settings of [`FrameOrder`].
#[derive(Config, Debug)]
pub struct FrameOrderConfig {
    /// The most frames in a clip.
    pub max_frames: usize,
    /// The share of frames that are shuffled among themselves. Short clips need more, or few will move.
    #[config(default = 0.15)]
    pub rate: f32,
}

impl PartConfig for FrameOrderConfig {
    const KIND: &'static str = "frame-order";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET))
    }
}

impl ObjectiveConfig for FrameOrderConfig {
    type Objective = FrameOrder;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<FrameOrder> {
        requirements::require_frames(model)?;
        requirements::require_vision_reads_text(model)?;
        Error::check_sizes(&[("max_frames", self.max_frames)])?;
        Error::check_range("rate", self.rate, 0.0..=1.0)?;
        let width = model.fusion.outputs.vision;
        Ok(FrameOrder { head: Head::new(width, 2 * width, self.max_frames, init)?, config: self.clone() })
    }
}

/// Shuffles some frames before they are given their times, and predicts where each came from. Its metric is
/// the `accuracy` on those that moved.
#[derive(Module, Debug)]
pub struct FrameOrder {
    head: Head,
    #[module(skip)]
    config: FrameOrderConfig,
}

impl FrameOrder {
    /// The loss when the `slots`, in order, are filled with the frames of their clip that are numbered in `sources`.
    ///
    /// # Errors
    ///
    /// If the batch has no frames or too many, the slots or sources do not fit them, or the model fails.
    pub fn loss_at(&self, pass: &Pass, slots: &Selection, sources: &[usize]) -> Result<Loss> {
        let (clips, real) = pass.batch().visual().frames()?;
        let (shape @ [batch, frames, ..], device) = (clips.dims(), clips.device());
        slots.check([batch, frames])?;
        Error::check_range("max_frames", self.config.max_frames, frames..=1 << 24)?;
        if sources.len() != slots.count() || sources.iter().any(|&source| source >= frames) {
            return Err(Error::Shape(format!("{sources:?} are not frames for {} slots", slots.count())));
        }
        let mut order: Vec<usize> = (0..batch * frames).collect();
        slots
            .iter()
            .zip(sources)
            .for_each(|((clip, slot), source)| order[clip * frames + slot] = clip * frames + source);
        let shuffled = clips.flatten::<4>(0, 1).select(0, indices(order, &device)).reshape(shape);

        let vision = pass.model().encode_vision(&Visual::Frames(shuffled, Padding::around(real)), None)?;
        let streams = Streams { vision, text: pass.text()?, tags: pass.tags()? };
        let by_frame = by_frame(&pass.model().fuse(streams)?.streams.vision, frames)?;
        let Some(states) = slots.take(by_frame)? else { return Ok(Mean::empty(&pass.device()).into()) };
        let (logits, labels) = (self.head.forward(states), indices(sources.to_vec(), &device));
        // A frame that stayed in its slot is told by its time alone.
        let moved: Vec<_> = slots.iter().zip(sources).map(|((_, slot), &source)| slot != source).collect();
        let has_moved = Selection::from_fn([1, moved.len()], |_, at| moved[at]);
        let is_right = losses::is_right(&logits, &labels).reshape([1, sources.len(), 1]);
        let accuracy = has_moved.take(is_right)?.map_or(Mean::empty(&device), |it| Mean::of(it.squeeze_dim(1)));
        Ok(Loss::from(Mean::of(losses::cross_entropy(logits, labels, 0.0))).with_metric("accuracy", accuracy))
    }
}

/// The mean of each frame's content tokens, `[batch, frames, width]`.
pub(crate) fn by_frame(vision: &Tokens, frames: usize) -> Result<Tensor<3>> {
    let content = vision.content().values();
    let [batch, length, width] = content.dims();
    if !length.is_multiple_of(frames) {
        return Err(Error::Shape(format!("the vision encoder's {length} tokens do not divide among {frames} frames")));
    }
    Ok(content.reshape([batch, frames, length / frames, width]).mean_dim(2).squeeze_dim(2))
}

impl Objective for FrameOrder {
    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let (_, real) = pass.batch().visual().frames()?;
        let slots =
            Selection::from_fn(real.dims(), |clip, frame| real.contains(clip, frame) && rng.f32() < self.config.rate);
        let shuffled = |clip| {
            let mut frames: Vec<_> = slots.in_row(clip).collect();
            rng.shuffle(&mut frames);
            frames
        };
        self.loss_at(pass, &slots, &(0..pass.batch().size()).flat_map(shuffled).collect::<Vec<_>>())
    }
}
