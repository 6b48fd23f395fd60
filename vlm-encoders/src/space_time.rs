use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Attention, FeedForward, Linear, LinearConfig, Norm, Residual, TransformerConfig};
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, Init, Layout, Mask, Padding, PartConfig, Result, Selection, Spec, Tokens, VisionEncoder, VisionProfile,
    Visual, VisualKind, indices,
};

use crate::{PatchEncoder, PatchEncoderConfig};

/// The settings of a [`SpaceTimeEncoder`].
#[derive(Config, Debug)]
pub struct SpaceTimeEncoderConfig {
    /// The side, in pixels, of the frames that its positions are learned for.
    pub image_size: usize,
    /// A patch's side, in pixels.
    pub patch_size: usize,
    /// The frames that its times are learned for. In a clip of another length, each frame takes the time of its part of the clip.
    pub frames: usize,
    /// Its layers, each of which is given a second attention.
    pub transformer: TransformerConfig,
}

impl PartConfig for SpaceTimeEncoderConfig {
    const KIND: &'static str = "space-time";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET, UNSET, UNSET, TransformerConfig::template()))
    }
}

impl SpaceTimeEncoderConfig {
    /// TimeSformer's base size, for 8 frames of 224 pixels.
    pub fn timesformer() -> Self {
        let mut transformer = TransformerConfig::pre_norm(768, 12, 12);
        transformer.block.norm_epsilon = 1e-6;
        Self::new(224, 16, 8, transformer)
    }

    /// Creates the encoder.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or the transformer's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<SpaceTimeEncoder> {
        self.transformer.check_depth(1)?;
        Error::check_sizes(&[("frames", self.frames)])?;
        let (block, width) = (&self.transformer.block, self.transformer.block.width);
        let embedding = TransformerConfig { depth: 0, output_norm: false, ..self.transformer.clone() };
        let patches = PatchEncoderConfig::new(self.image_size, self.patch_size, embedding).init(init)?;
        let layer = |_| {
            Ok(Layer {
                time_norm: block.norm(init),
                time: Attention::new(block, width, init)?,
                // So that training starts from an encoder of single frames.
                time_output: LinearConfig::new(width, width).with_gain(Some(0.0)).init(init),
                attention: block.attention(width, init)?,
                feed_forward: block.feed_forward(init)?,
            })
        };
        Ok(SpaceTimeEncoder {
            layers: (0..self.transformer.depth).map(layer).collect::<Result<_>>()?,
            patches,
            times: init.random([self.frames, width], 0.02),
            output_norm: self.transformer.output_norm.then(|| block.norm(init)),
            config: self.clone(),
        })
    }
}

/// TimeSformer's divided attention: each patch reads its own place in the other frames, and then the rest of its own frame.
///
/// It gives one class token, and then every frame's patches.
#[derive(Module, Debug)]
pub struct SpaceTimeEncoder {
    patches: PatchEncoder,
    times: Param<Tensor<2>>,
    layers: Vec<Layer>,
    output_norm: Option<Norm>,
    #[module(skip)]
    config: SpaceTimeEncoderConfig,
}

#[derive(Module, Debug)]
struct Layer {
    time_norm: Norm,
    time: Attention,
    time_output: Linear,
    attention: Residual<Attention>,
    feed_forward: Residual<FeedForward>,
}

/// The class token, `[clips, 1, width]`, and the patches, `[clips, frames, places, width]`.
type State = (Tensor<3>, Tensor<4>);

impl Layer {
    fn forward(&self, (class, patches): State, real: &Selection) -> Result<State> {
        let [clips, frames, places, width] = patches.dims();
        let by_place = patches.swap_dims(1, 2).reshape([clips * places, frames, width]);
        let shown =
            Mask::showing(Selection::from_fn([clips * places, frames], |row, at| real.contains(row / places, at)));
        let normed = self.time_norm.forward(by_place.clone());
        let read = self.time.forward([normed.clone(), normed.clone(), normed], &shown, None);
        let by_frame =
            (by_place + self.time_output.forward(read)).reshape([clips, places, frames, width]).swap_dims(1, 2);

        let copies = class.unsqueeze_dim::<4>(1).expand([clips, frames, 1, width]);
        let x = self.attention.attend_within(Tensor::cat(vec![copies, by_frame], 2).flatten(0, 1), &Mask::default());
        let copies = Tokens::new(x.clone().narrow(1, 0, 1).reshape([clips, frames, width]));
        let class = copies.with_padding(Padding::around(real.clone()))?.mean().unsqueeze_dim(1);
        let patches = self.feed_forward.transform(x.narrow(1, 1, places)).reshape([clips, frames, places, width]);
        Ok((self.feed_forward.transform(class), patches))
    }
}

impl VisionEncoder for SpaceTimeEncoder {
    fn profile(&self) -> VisionProfile {
        let mut profile = self.patches.profile();
        profile.takes = VisualKind::Frames;
        profile
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let (pixels, real) = input.frames()?;
        let [clips, frames] = real.dims();
        let by_frame = |hide: &Selection| {
            let places = hide.dims()[1] / frames;
            let hidden = |frame: usize, place: usize| hide.flags()[frame * places + place];
            hide.check([clips, frames * places]).map(|()| Selection::from_fn([clips * frames, places], hidden))
        };
        let embedded =
            self.patches.encode(&Visual::Pixels(pixels.flatten(0, 1)), hide.map(by_frame).transpose()?.as_ref())?;
        let (patches, [_, _, width]) = (embedded.content(), embedded.dims());
        let &Layout::Grid { rows, cols, .. } = patches.layout() else { unreachable!("patches lie on a grid") };

        let time = |at: usize| {
            (at % frames * self.config.frames / real.in_row(at / frames).count().max(1)).min(self.config.frames - 1)
        };
        let times = self.times.val().select(0, indices((0..clips * frames).map(time), &patches.values().device()));
        let patches = (patches.values() + times.unsqueeze_dim(1)).reshape([clips, frames, rows * cols, width]);
        let class = embedded.values().slice([0..clips, 0..1]);
        let (class, patches) =
            self.layers.iter().try_fold((class, patches), |state, layer| layer.forward(state, &real))?;

        let x =
            self.output_norm.iter().fold(Tensor::cat(vec![class, patches.flatten(1, 2)], 1), |x, norm| norm.forward(x));
        let is_real = |clip, at: usize| at == 0 || real.contains(clip, (at - 1) / (rows * cols));
        let padding = Padding::around(Selection::from_fn([clips, 1 + frames * rows * cols], is_real));
        Tokens::new(x).with_padding(padding)?.with_layout(Layout::Grid { leading: 1, frames, rows, cols })
    }

    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        let features = self.patches.features(&Visual::Pixels(input.frames()?.0.flatten(0, 1)))?;
        let [_, _, width] = features.dims();
        Ok(features.reshape([input.batch_size() as i64, -1, width as i64]))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config)
    }
}
