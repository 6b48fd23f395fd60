use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::Convolution;
use vlm_core::ops::{self, Activation, Window};
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, Init, PartConfig, Result, Selection, Spec, Tokens, VisionEncoder, VisionProfile, Visual, VisualKind,
};

use crate::cells;

/// The settings of a [`ResNet`].
#[derive(Config, Debug)]
pub struct ResNetConfig {
    /// The channels after the first convolution.
    pub stem_width: usize,
    /// Each stage's output channels.
    pub widths: Vec<usize>,
    /// Each stage's number of blocks.
    pub depths: Vec<usize>,
    /// Whether a block narrows to a quarter around one 3×3 convolution, and does not have two.
    #[config(default = true)]
    pub bottleneck: bool,
    /// Whether the first stage halves the grid, as the others do.
    #[config(default = false)]
    pub halve_first_stage: bool,
    /// Whether a bottleneck halves in its first convolution, and not in its 3×3.
    #[config(default = false)]
    pub halve_early: bool,
    /// Whether training normalises by each batch's statistics. A picture's result then depends on its neighbours.
    #[config(default = false)]
    pub batch_statistics: bool,
    /// What follows each norm.
    #[config(default = "Activation::Relu")]
    pub activation: Activation,
    /// Colour channels.
    #[config(default = 3)]
    pub channels: usize,
}

impl PartConfig for ResNetConfig {
    const KIND: &'static str = "resnet";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET, vec![256, 512, 1024, 2048], vec![3, 4, 6, 3]))
    }
}

impl ResNetConfig {
    /// ResNet-50.
    pub fn resnet50() -> Self {
        Self::new(64, vec![256, 512, 1024, 2048], vec![3, 4, 6, 3])
    }

    /// Creates the network.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or there is not one depth for each width.
    pub fn init(&self, init: &mut Init) -> Result<ResNet> {
        self.check()?;
        let stem = Convolution::new(self.channels, self.stem_width, Window::centred(7, 2), Some(self.activation), init);
        let mut inputs = self.stem_width;
        let stage = |(stage, (&outputs, &depth)): (usize, (&usize, &usize))| {
            let halves = |block| block == 0 && (stage > 0 || self.halve_first_stage);
            let block = |block| {
                self.block([std::mem::replace(&mut inputs, outputs), outputs], 1 + usize::from(halves(block)), 1, init)
            };
            Stage { residual_blocks: (0..depth).map(block).collect() }
        };
        let stages = self.widths.iter().zip(&self.depths).enumerate().map(stage).collect();
        let resnet = ResNet { stem, stages, config: self.clone() };
        Ok(if self.batch_statistics { resnet.with_batch_statistics() } else { resnet })
    }

    pub(crate) fn check(&self) -> Result<()> {
        Error::check_sizes(&[("stem_width", self.stem_width), ("channels", self.channels)])?;
        if !(1..=8).contains(&self.widths.len()) || self.depths.len() != self.widths.len() {
            return Err(Error::Config {
                field: "depths",
                problem: "and `widths` must list the same 1 to 8 stages".into(),
            });
        }
        self.widths.iter().try_for_each(|&width| Error::check_range("widths", width, 4..=1 << 16))?;
        self.depths.iter().try_for_each(|&depth| Error::check_range("depths", depth, 1..=1024))
    }

    /// Its first convolution reads `span` frames, side by side in the channels.
    pub(crate) fn block(
        &self,
        [inputs, outputs]: [usize; 2],
        stride: usize,
        span: usize,
        init: &mut Init,
    ) -> ResidualBlock {
        let (narrow, early) = (outputs / 4, if self.halve_early { stride } else { 1 });
        let shapes: &[_] = if self.bottleneck {
            &[(span * inputs, narrow, 1, early), (narrow, narrow, 3, stride / early), (narrow, outputs, 1, 1)]
        } else {
            &[(span * inputs, outputs, 3, stride), (outputs, outputs, 3, 1)]
        };
        let layer = |&(inputs, outputs, size, stride)| {
            Convolution::new(inputs, outputs, Window::centred(size, stride), Some(self.activation), init)
        };
        let mut layers: Vec<_> = shapes.iter().map(layer).collect();
        // Stored statistics normalise nothing at first, so each branch starts small to keep the sum from growing.
        let gain = (self.depths.iter().sum::<usize>() as f32).sqrt().recip();
        let last = layers.pop().map(|last| last.with_gain(gain, init));
        layers.extend(last);
        let shortcut = (inputs != outputs || stride > 1)
            .then(|| Convolution::new(inputs, outputs, Window::centred(1, stride), None, init));
        ResidualBlock { convolutions: layers, shortcut }
    }
}

/// The residual network, without its classifier: one token for each cell of its last grid.
///
/// The tokens carry no positions, so a model takes it inside a [`GridEncoder`](crate::GridEncoder).
/// Its features are each cell's own pixels. `freeze` keeps both its weights and its statistics as they are.
#[derive(Module, Debug)]
pub struct ResNet {
    stem: Convolution,
    stages: Vec<Stage>,
    #[module(skip)]
    config: ResNetConfig,
}

#[derive(Module, Debug)]
struct Stage {
    residual_blocks: Vec<ResidualBlock>,
}

#[derive(Module, Debug)]
pub(crate) struct ResidualBlock {
    convolutions: Vec<Convolution>,
    shortcut: Option<Convolution>,
}

impl ResidualBlock {
    /// The branch reads `spanned`, which for pictures is `x` itself.
    pub fn forward(&self, x: Tensor<4>, spanned: Tensor<4>) -> Tensor<4> {
        let skip = self.shortcut.iter().fold(x, |x, shortcut| shortcut.forward(x));
        Convolution::chain(&self.convolutions, spanned, Some(skip))
    }
}

impl ResNet {
    /// Each stage's grid, `[batch, rows, cols, channels]`.
    pub(crate) fn grids(&self, pixels: Tensor<4>) -> impl Iterator<Item = Tensor<4>> {
        let mut x = Some(ops::max_pool(self.stem.forward(pixels.permute([0, 2, 3, 1])), Window::centred(3, 2)));
        self.stages.iter().map_while(move |stage| {
            x = Some(stage.residual_blocks.iter().fold(x.take()?, |x, block| block.forward(x.clone(), x)));
            x.clone()
        })
    }

    /// A cell's side, in pixels.
    pub fn stride(&self) -> usize {
        2 << (self.stages.len() + usize::from(self.config.halve_first_stage))
    }

    /// Lets training normalise by each batch's statistics, as [`ResNetConfig::batch_statistics`] does.
    #[must_use]
    pub fn with_batch_statistics(mut self) -> Self {
        let blocks = self.stages.iter_mut().flat_map(|stage| &mut stage.residual_blocks);
        let convolutions = blocks.flat_map(|block| block.convolutions.iter_mut().chain(&mut block.shortcut));
        convolutions.chain([&mut self.stem]).for_each(Convolution::use_batch_statistics);
        self.config.batch_statistics = true;
        self
    }

    /// The pictures, and the rows and columns of their grid.
    fn pixels(&self, input: &Visual) -> Result<(Tensor<4>, [usize; 2])> {
        let pixels = cells::pixels(input, self.config.channels, 1)?;
        let [_, _, height, width] = pixels.dims();
        Ok((pixels, [height, width].map(|side| side.div_ceil(self.stride()))))
    }
}

impl VisionEncoder for ResNet {
    fn profile(&self) -> VisionProfile {
        VisionProfile::new(self.config.widths[self.stages.len() - 1], VisualKind::Pixels)
            .with_features(Some(self.config.channels * self.stride().pow(2)))
            .with_stride(Some(self.stride()))
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let (mut pixels, [rows, cols]) = self.pixels(input)?;
        // Convolutions spread a cell's content to its neighbours, so it is the pixels that are hidden.
        if let Some(hide) = hide {
            let (dims @ [batch, _, height, width], side) = (pixels.dims(), self.stride());
            hide.check([batch, rows * cols])?;
            let cells = hide.to_tensor(&pixels.device()).reshape([batch, rows, 1, cols, 1]);
            let areas = cells.expand([batch, rows, side, cols, side]).reshape([batch, 1, rows * side, cols * side]);
            pixels = pixels.mask_fill(areas.slice([0..batch, 0..1, 0..height, 0..width]).expand(dims), 0.0);
        }
        ops::among_workers(&pixels.device(), || cells::as_tokens(self.grids(pixels).last().expect("there is a stage")))
    }

    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        self.pixels(input).map(|(pixels, grid)| cells::cut(pixels, self.stride(), grid))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config)
    }
}
