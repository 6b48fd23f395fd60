use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig, Transformer, TransformerConfig};
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, Init, Layout, PartConfig, Position, Result, Selection, Spec, Tokens, VisionEncoder, VisionProfile, Visual,
    VisualKind,
};

use crate::cells;
use crate::positions::Stretch;

/// The settings of a [`PatchEncoder`].
#[derive(Config, Debug)]
pub struct PatchEncoderConfig {
    /// The side, in pixels, of the pictures that its positions are learned for.
    pub image_size: usize,
    /// A patch's side, in pixels. What is left after the last whole patch is not read.
    pub patch_size: usize,
    /// The transformer over the patches.
    pub transformer: TransformerConfig,
    /// Colour channels.
    #[config(default = 3)]
    pub channels: usize,
    /// Whether a learned token precedes the patches.
    #[config(default = true)]
    pub class_token: bool,
    /// Whether a learned vector stands for a hidden patch, and not zeros.
    #[config(default = false)]
    pub mask_token: bool,
    /// Whether the patches' projection has a bias.
    #[config(default = true)]
    pub patch_bias: bool,
    /// How the positions are stretched for a picture of another size.
    #[config(default = "Stretch::Bicubic")]
    pub stretch: Stretch,
}

impl PartConfig for PatchEncoderConfig {
    const KIND: &'static str = "patch";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET, UNSET, TransformerConfig::template()))
    }
}

impl PatchEncoderConfig {
    /// Creates the encoder.
    ///
    /// # Errors
    ///
    /// If no patch fits in a picture, or the transformer's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<PatchEncoder> {
        Error::check_sizes(&[("channels", self.channels), ("width", self.transformer.block.width)])?;
        Error::check_range("patch_size", self.patch_size, 1..=8192)?;
        Error::check_range("image_size", self.image_size, self.patch_size..=8192)?;
        let width = self.transformer.block.width;
        Ok(PatchEncoder {
            patches: LinearConfig::new(self.patch_values(), width).with_bias(self.patch_bias).init(init),
            class_token: self.class_token.then(|| init.random([width], 0.02)),
            mask_token: self.mask_token.then(|| init.random([width], 0.02)),
            positions: init.random([self.side().pow(2) + usize::from(self.class_token), width], 0.02),
            transformer: self.transformer.init(init)?,
            config: self.clone(),
        })
    }

    fn side(&self) -> usize {
        self.image_size / self.patch_size
    }

    fn patch_values(&self) -> usize {
        self.channels * self.patch_size.pow(2)
    }
}

/// The vision transformer (ViT): one token for each square patch of a picture.
///
/// It takes pictures of any size, by interpolating its positions. Its features are the patches' pixels.
#[derive(Module, Debug)]
pub struct PatchEncoder {
    patches: Linear,
    class_token: Option<Param<Tensor<1>>>,
    mask_token: Option<Param<Tensor<1>>>,
    positions: Param<Tensor<2>>,
    transformer: Transformer,
    #[module(skip)]
    config: PatchEncoderConfig,
}

impl PatchEncoder {
    /// The number of tokens for a picture of the size that its positions were learned for.
    pub fn length(&self) -> usize {
        self.positions.lazy_shape()[0]
    }

    /// How many of those tokens are patches.
    pub fn patches(&self) -> usize {
        self.config.side().pow(2)
    }

    /// This encoder cut to `depth` blocks, without its last norm.
    ///
    /// # Errors
    ///
    /// If it has fewer blocks.
    pub fn up_to(self, depth: usize) -> Result<Self> {
        let (transformer, _) = self.transformer.split(depth)?;
        Ok(Self {
            config: PatchEncoderConfig { transformer: transformer.config().clone(), ..self.config },
            transformer,
            ..self
        })
    }

    /// The side, in pixels, of such a picture.
    pub fn image_size(&self) -> usize {
        self.config.image_size
    }

    /// Each patch's pixels, and the grid's rows and columns.
    fn cut(&self, input: &Visual) -> Result<(Tensor<3>, [usize; 2])> {
        let patch = self.config.patch_size;
        let pixels = cells::pixels(input, self.config.channels, patch)?;
        let [_, _, height, width] = pixels.dims();
        let grid = [height / patch, width / patch];
        Ok((cells::cut(pixels, patch, grid), grid))
    }

    fn embed(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let (patches, [rows, cols]) = self.cut(input)?;
        let mut x = self.patches.forward(patches);
        if let Some(hide) = hide {
            x = hide.replace(x, self.mask_token.as_ref().map(Param::val))?;
        }
        if let Some(class_token) = &self.class_token {
            let [batch, _, width] = x.dims();
            x = Tensor::cat(vec![class_token.val().reshape([1, 1, width]).expand([batch, 1, width]), x], 1);
        }
        let (leading, side) = (usize::from(self.class_token.is_some()), self.config.side());
        let mut table = self.positions.val();
        if [rows, cols] != [side; 2] {
            let stretched =
                self.config.stretch.apply(table.clone().narrow(0, leading, side * side), side, [rows, cols]);
            table = if leading == 0 { stretched } else { Tensor::cat(vec![table.narrow(0, 0, leading), stretched], 0) };
        }
        Tokens::new(x + table.unsqueeze()).with_layout(Layout::Grid { leading, frames: 1, rows, cols })
    }
}

impl VisionEncoder for PatchEncoder {
    fn profile(&self) -> VisionProfile {
        VisionProfile::new(self.transformer.width(), VisualKind::Pixels)
            .with_features(Some(self.config.patch_values()))
            .with_stride(Some(self.config.patch_size))
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        Ok(self.transformer.forward(self.embed(input, hide)?, None))
    }

    fn encode_position(&self, input: &Visual, position: Position) -> Result<Tokens> {
        Ok(self.transformer.forward_position(self.embed(input, None)?, None, position))
    }

    fn encode_layers(&self, input: &Visual) -> Result<Vec<Tokens>> {
        Ok(self.transformer.forward_layers(self.embed(input, None)?))
    }

    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        Ok(self.cut(input)?.0)
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config)
    }
}
