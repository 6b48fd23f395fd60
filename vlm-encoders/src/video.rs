use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Device, Int, Tensor};
use vlm_core::layers::{Linear, LinearConfig, Pooling, PoolingConfig, Transformer, TransformerConfig};
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, Init, Layout, Padding, PartConfig, Result, Selection, Spec, Tokens, VisionEncoder, VisionProfile, Visual,
    VisualKind, indices,
};

use crate::cells;

/// The settings of a [`VideoEncoder`].
#[derive(Config, Debug)]
pub struct VideoEncoderConfig {
    /// The most frames in a clip.
    pub max_frames: usize,
    /// The temporal encoder, over the tokens of all frames.
    pub transformer: TransformerConfig,
    /// Reduces each frame to one token. Without it, every cell of every frame is a token.
    #[config(default = "Some(PoolingConfig::Mean)")]
    pub pooling: Option<PoolingConfig>,
}

impl PartConfig for VideoEncoderConfig {
    const KIND: &'static str = "video";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET, TransformerConfig::template()))
    }
}

impl VideoEncoderConfig {
    /// Creates the encoder over `frames`, which encodes one picture at a time.
    ///
    /// # Errors
    ///
    /// If `frames` does not take plain pictures, or a setting is invalid.
    pub fn init<E: VisionEncoder>(&self, frames: E, init: &mut Init) -> Result<VideoEncoder<E>> {
        let frame_width = cells::picture_profile("a video encoder", &frames)?.width;
        Error::check_sizes(&[("max_frames", self.max_frames)])?;
        let transformer = self.transformer.init(init)?;
        let width = transformer.width();
        Ok(VideoEncoder {
            frames,
            pooling: self.pooling.as_ref().map(|pooling| pooling.init(frame_width, init)).transpose()?,
            mask_token: self.pooling.is_some().then(|| init.random([width], 0.02)),
            projection: LinearConfig::new(frame_width, width).init_if_widths_differ(init),
            // Frames' tokens have unit scale, and their order must not be lost in it.
            times: init.random([self.max_frames, width], 0.3),
            transformer,
            config: self.clone(),
        })
    }
}

/// Encodes each frame alone, adds its time, and runs a temporal encoder over the clip.
#[derive(Module, Debug)]
pub struct VideoEncoder<E> {
    frames: E,
    pooling: Option<Pooling>,
    mask_token: Option<Param<Tensor<1>>>,
    projection: Option<Linear>,
    times: Param<Tensor<2>>,
    transformer: Transformer,
    #[module(skip)]
    config: VideoEncoderConfig,
}

/// The real frames of some clips, as one batch of pictures.
struct RealFrames {
    pictures: Visual,
    real: Selection,
}

impl RealFrames {
    fn of(input: &Visual, max_frames: usize) -> Result<Self> {
        let (clips, real) = input.frames()?;
        let [_, frames] = real.dims();
        if frames > max_frames || real.count() == 0 {
            return Err(Error::Shape(format!(
                "clips of {frames} frames do not fit its 1 to {max_frames}; sample fewer"
            )));
        }
        let chosen = indices(real.iter().map(|(clip, frame)| clip * frames + frame), &clips.device());
        Ok(Self { pictures: Visual::Pixels(clips.flatten::<4>(0, 1).select(0, chosen)), real })
    }

    /// For each slot of each clip, the picture that fills it. Padding repeats one.
    fn slots(&self, device: &Device) -> Tensor<1, Int> {
        let seen = self.real.flags().iter().scan(0usize, |seen, &is_real| {
            *seen += usize::from(is_real);
            Some(seen.saturating_sub(1))
        });
        indices(seen, device)
    }

    /// `[pictures, tokens, width]` to `[clips, frames × tokens, width]`.
    fn regroup(&self, x: Tensor<3>) -> Tensor<3> {
        let ([clips, frames], [_, tokens, width]) = (self.real.dims(), x.dims());
        x.clone().select(0, self.slots(&x.device())).reshape([clips, frames * tokens, width])
    }

    /// The part of a choice among the clips' tokens that falls on each picture.
    fn split(&self, hide: &Selection) -> Result<Selection> {
        let ([clips, frames], pictures) = (self.real.dims(), self.real.iter().collect::<Vec<_>>());
        let tokens = hide.dims()[1] / frames;
        hide.check([clips, frames * tokens])?;
        Ok(Selection::from_fn([pictures.len(), tokens], |at, token| {
            hide.contains(pictures[at].0, pictures[at].1 * tokens + token)
        }))
    }
}

impl<E: VisionEncoder> VisionEncoder for VideoEncoder<E> {
    fn profile(&self) -> VisionProfile {
        let frames = self.frames.profile();
        VisionProfile::new(self.transformer.width(), VisualKind::Frames)
            .with_features(if self.pooling.is_some() { Some(frames.width) } else { frames.feature_width })
            .with_stride(frames.stride.filter(|_| self.pooling.is_none()))
            .with_hiding(self.pooling.is_some() || frames.hides)
            .with_codes(frames.codes.filter(|_| self.pooling.is_none()))
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let real_frames = RealFrames::of(input, self.config.max_frames)?;
        let grid = match &self.pooling {
            Some(pooling) => pooling.forward(&self.frames.encode(&real_frames.pictures, None)?).unsqueeze_dim(1),
            None => {
                let hide = hide.map(|hide| real_frames.split(hide)).transpose()?;
                cells::as_grid(&self.frames.encode(&real_frames.pictures, hide.as_ref())?)?
            }
        };
        let ([clips, frames], [_, rows, cols, _]) = (real_frames.real.dims(), grid.dims());
        let mut x = self.projection.iter().fold(real_frames.regroup(grid.flatten(1, 2)), |x, linear| linear.forward(x));
        if let (Some(hide), Some(mask_token)) = (hide, &self.mask_token) {
            x = hide.replace(x, Some(mask_token.val()))?;
        }
        let length = frames * rows * cols;
        let times = self.times.val().select(0, indices((0..length).map(|at| at / (rows * cols)), &x.device()));
        let real = Selection::from_fn([clips, length], |clip, at| real_frames.real.contains(clip, at / (rows * cols)));
        let tokens = Tokens::new(x + times.unsqueeze()).with_padding(Padding::around(real))?;
        Ok(self.transformer.forward(tokens.with_layout(Layout::Grid { leading: 0, frames, rows, cols })?, None))
    }

    /// Each frame's own vector, if it is one token; else those of the frames' encoder.
    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        let real_frames = RealFrames::of(input, self.config.max_frames)?;
        Ok(real_frames.regroup(match &self.pooling {
            Some(pooling) => pooling.forward(&self.frames.encode(&real_frames.pictures, None)?),
            None => self.frames.features(&real_frames.pictures)?,
        }))
    }

    fn codes(&self, input: &Visual) -> Result<Tensor<2, Int>> {
        let real_frames = RealFrames::of(input, self.config.max_frames)?;
        let codes = self.frames.codes(&real_frames.pictures)?;
        Ok(codes.clone().select(0, real_frames.slots(&codes.device())).reshape([input.batch_size() as i32, -1]))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::around(&self.config, self.frames.spec())
    }
}
