use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig, Transformer, TransformerConfig};
use vlm_core::{Error, Init, Layout, Position, Result, Tokens, VisionEncoder, Visual};

/// The settings of a [`PatchEncoder`].
#[derive(Config, Debug)]
pub struct PatchEncoderConfig {
    /// The pictures' side, in pixels. What is left after the last whole patch is not read.
    pub image_size: usize,
    /// A patch's side, in pixels.
    pub patch_size: usize,
    /// The transformer over the patches.
    pub transformer: TransformerConfig,
    /// Colour channels.
    #[config(default = 3)]
    pub channels: usize,
    /// Whether a learned token precedes the patches.
    #[config(default = true)]
    pub class_token: bool,
    /// Whether the patches' projection has a bias.
    #[config(default = true)]
    pub patch_bias: bool,
}

impl PatchEncoderConfig {
    /// Creates the encoder.
    ///
    /// # Errors
    ///
    /// If no patch fits in a picture, or the transformer's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<PatchEncoder> {
        Error::unless_positive(&[("patch_size", self.patch_size), ("channels", self.channels)])?;
        if self.image_size < self.patch_size {
            let problem = format!("is {}, and must hold a patch of {}", self.image_size, self.patch_size);
            return Err(Error::Config { field: "image_size", problem });
        }
        let width = self.transformer.block.width;
        let side = self.image_size / self.patch_size;
        Ok(PatchEncoder {
            patches: LinearConfig::new(self.channels * self.patch_size.pow(2), width)
                .with_bias(self.patch_bias)
                .init(init),
            class_token: self.class_token.then(|| init.random([width], 0.02)),
            positions: init.random([side * side + usize::from(self.class_token), width], 0.02),
            transformer: self.transformer.init(init)?,
            channels: self.channels,
            patch_size: self.patch_size,
            side,
        })
    }
}

/// The vision transformer (ViT): one token for each square patch of a picture.
#[derive(Module, Debug)]
pub struct PatchEncoder {
    patches: Linear,
    class_token: Option<Param<Tensor<1>>>,
    positions: Param<Tensor<2>>,
    transformer: Transformer,
    channels: usize,
    patch_size: usize,
    side: usize,
}

impl PatchEncoder {
    /// The number of tokens for a picture.
    pub fn length(&self) -> usize {
        self.positions.lazy_shape()[0]
    }

    fn embed(&self, input: &Visual) -> Result<Tokens> {
        let Visual::Pixels(pixels) = input else {
            return Err(Error::Shape("the patch encoder takes pixels".into()));
        };
        let mut x = self.patches.forward(self.cut(pixels.clone())?);
        if let Some(class_token) = &self.class_token {
            let [batch, _, width] = x.dims();
            x = Tensor::cat(vec![class_token.val().reshape([1, 1, width]).expand([batch, 1, width]), x], 1);
        }
        let leading = usize::from(self.class_token.is_some());
        Tokens::new(x + self.positions.val().unsqueeze()).with_layout(Layout::Grid {
            leading,
            frames: 1,
            rows: self.side,
            cols: self.side,
        })
    }

    /// `[batch, channels, height, width]` to `[batch, patches, channels × patch_size²]`.
    fn cut(&self, pixels: Tensor<4>) -> Result<Tensor<3>> {
        let (side, patch) = (self.side, self.patch_size);
        let [batch, channels, height, width] = pixels.dims();
        if batch == 0 || [channels, height / patch, width / patch] != [self.channels, side, side] {
            return Err(Error::Shape(format!(
                "pixels of shape {:?} do not fit the encoder, which takes [batch, {}, {pixels}, {pixels}]; resize them",
                [batch, channels, height, width],
                self.channels,
                pixels = side * patch,
            )));
        }
        Ok(pixels
            .slice([0..batch, 0..channels, 0..side * patch, 0..side * patch])
            .reshape([batch, channels, side, patch, side, patch])
            .permute([0, 2, 4, 1, 3, 5])
            .reshape([batch, side * side, channels * patch * patch]))
    }
}

impl VisionEncoder for PatchEncoder {
    fn width(&self) -> usize {
        self.transformer.width()
    }

    fn encode(&self, input: &Visual) -> Result<Tokens> {
        Ok(self.transformer.forward(self.embed(input)?, None))
    }

    fn encode_position(&self, input: &Visual, position: Position) -> Result<Tokens> {
        Ok(self.transformer.forward_position(self.embed(input)?, None, position))
    }
}
