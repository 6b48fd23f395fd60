use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::Convolution;
use vlm_core::ops::{self, Window};
use vlm_core::{Error, Init, Result, indices};

use crate::ResNetConfig;
use crate::resnet::ResidualBlock;

/// The frames that the stems read at once: the slow one's, and the fast one's.
const STEM_SPANS: [usize; 2] = [1, 5];

/// The settings of a [`SlowFast`]. The defaults are those of the published ResNet-50, 8×8.
#[derive(Config, Debug)]
pub struct SlowFastConfig {
    /// The slow pathway.
    #[config(default = "ResNetConfig::resnet50()")]
    pub slow: ResNetConfig,
    /// The fast pathway has this many times fewer channels.
    #[config(default = 8)]
    pub channel_ratio: usize,
    /// It has this many times more frames.
    #[config(default = 4)]
    pub frame_ratio: usize,
    /// The fast frames that each lateral connection reads.
    #[config(default = 7)]
    pub lateral_span: usize,
}

impl SlowFastConfig {
    /// Creates the network.
    ///
    /// # Errors
    ///
    /// If a size is out of range.
    pub fn init(&self, init: &mut Init) -> Result<SlowFast> {
        let (slow, activation) = (&self.slow, Some(self.slow.activation));
        slow.check()?;
        let narrowest = slow.widths.iter().map(|width| width / 4).fold(slow.stem_width, usize::min);
        Error::check_range("channel_ratio", self.channel_ratio, 1..=narrowest)?;
        Error::check_range("frame_ratio", self.frame_ratio, 1..=64)?;
        Error::check_range("lateral_span", self.lateral_span, 1..=64)?;
        let widths = |width: usize| [width, width / self.channel_ratio];
        let mut inputs = widths(slow.stem_width);
        let stems = [0, 1].map(|path| {
            Convolution::new(STEM_SPANS[path] * slow.channels, inputs[path], Window::centred(7, 2), activation, init)
        });
        let stage = |(number, (&width, &depth)): (usize, (&usize, &usize))| {
            let (outputs, spans) = (widths(width), [if number < 2 { 1 } else { 3 }, 3]);
            let [own, fast] = std::mem::replace(&mut inputs, outputs);
            let lateral = Convolution::new(self.lateral_span * fast, 2 * fast, Window::POINT, activation, init);
            let pathways = [(0, own + 2 * fast), (1, fast)].map(|(path, inputs)| {
                let block = |block| match block {
                    0 => slow.block([inputs, outputs[path]], 1 + usize::from(number > 0), spans[path], init),
                    _ => slow.block([outputs[path]; 2], 1, spans[path], init),
                };
                Pathway { residual_blocks: (0..depth).map(block).collect(), span: spans[path] }
            });
            Stage { lateral, pathways }
        };
        let stages = slow.widths.iter().zip(&slow.depths).enumerate().map(stage).collect();
        Ok(SlowFast { stems, stages, config: self.clone() })
    }
}

/// Two residual networks over one clip, without their classifier: a wide one on a few frames, and a narrow one on all, which feeds it.
#[derive(Module, Debug)]
pub struct SlowFast {
    stems: [Convolution; 2],
    stages: Vec<Stage>,
    #[module(skip)]
    config: SlowFastConfig,
}

#[derive(Module, Debug)]
struct Stage {
    lateral: Convolution,
    pathways: [Pathway; 2],
}

#[derive(Module, Debug)]
struct Pathway {
    residual_blocks: Vec<ResidualBlock>,
    span: usize,
}

impl Pathway {
    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        self.residual_blocks.iter().fold(x, |x, block| block.forward(x.clone(), spanned(x, self.span, 1)))
    }
}

impl SlowFast {
    /// The mean of the slow pathway's last grid, and then the fast one's, for a clip of `[frames, channels, height, width]`.
    ///
    /// # Errors
    ///
    /// If the channels are wrong, or the frame ratio does not divide the frames.
    pub fn features(&self, clip: Tensor<4>) -> Result<Tensor<1>> {
        let (dims @ [frames, channels, ..], ratio, device) = (clip.dims(), self.config.frame_ratio, clip.device());
        if dims.contains(&0) || channels != self.config.slow.channels || !frames.is_multiple_of(ratio) {
            return Err(Error::Shape(format!(
                "a clip of shape {dims:?} is not a multiple of {ratio} frames in colour"
            )));
        }
        let (fast, count) = (clip.permute([0, 2, 3, 1]), frames / ratio);
        let slow =
            fast.clone().select(0, indices((0..count).map(|at| at * (frames - 1) / (count - 1).max(1)), &device));
        Ok(ops::among_workers(&device, || {
            let stem = |(path, x): (usize, _)| {
                ops::max_pool(self.stems[path].forward(spanned(x, STEM_SPANS[path], 1)), Window::centred(3, 2))
            };
            let grids = self.stages.iter().fold([(0, slow), (1, fast)].map(stem), |[slow, fast], stage| {
                let lateral = stage.lateral.forward(spanned(fast.clone(), self.config.lateral_span, ratio));
                [stage.pathways[0].forward(Tensor::cat(vec![slow, lateral], 3)), stage.pathways[1].forward(fast)]
            });
            Tensor::cat(grids.map(|grid| grid.flatten::<2>(0, 2).mean_dim(0).squeeze_dim(0)).into(), 0)
        }))
    }
}

/// Each `stride`th frame with the `span` around it, side by side in the channels. A convolution over that is one over time too.
fn spanned(frames: Tensor<4>, span: usize, stride: usize) -> Tensor<4> {
    if (span, stride) == (1, 1) {
        return frames;
    }
    let ([count, rows, cols, channels], device) = (frames.dims(), frames.device());
    let padded = Tensor::cat(vec![frames, Tensor::zeros([1, rows, cols, channels], &device)], 0);
    let shifted = |shift: usize| {
        let source = |at: usize| (at + shift).checked_sub(span / 2).map_or(count, |source| source.min(count));
        padded.clone().select(0, indices((0..count).step_by(stride).map(source), &device))
    };
    Tensor::cat((0..span).map(shifted).collect(), 3)
}
