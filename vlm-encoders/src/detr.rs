use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, activation};
use vlm_core::layers::{Context, Linear, LinearConfig, Transformer, TransformerConfig};
use vlm_core::ops::{self, Activation};
use vlm_core::{Error, Init, Mask, Result, VisionEncoder, Visual};

use crate::{ResNet, ResNetConfig, cells, positions};

/// The settings of a [`Detr`].
#[derive(Config, Debug)]
pub struct DetrConfig {
    /// The convolutional network.
    pub backbone: ResNetConfig,
    /// The transformer over its grid.
    pub encoder: TransformerConfig,
    /// The transformer over the queries, of the same width. It is given cross-attention.
    pub decoder: TransformerConfig,
    /// The most objects that it can find in a picture.
    pub queries: usize,
    /// The kinds of object, not counting the background.
    pub classes: usize,
}

impl DetrConfig {
    /// Creates the detector.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or the two transformers differ in width.
    pub fn init(&self, init: &mut Init) -> Result<Detr> {
        let (backbone, encoder) = (self.backbone.init(init)?, self.encoder.init(init)?);
        let (width, mut decoder) = (encoder.width(), self.decoder.clone());
        Error::check_sizes(&[("queries", self.queries), ("classes", self.classes)])?;
        Error::check_range("decoder.block.width", decoder.block.width, width..=width)?;
        decoder.block.memory_width = Some(width);
        Ok(Detr {
            projection: LinearConfig::new(backbone.profile().width, width).init(init),
            backbone,
            encoder,
            queries: init.random([self.queries, width], 1.0),
            decoder: decoder.init(init)?,
            classes: LinearConfig::new(width, self.classes + 1).init(init),
            boxes: [width, width, 4].map(|outputs| LinearConfig::new(width, outputs).init(init)),
        })
    }
}

/// The detection transformer: learned queries read a picture's grid, and each proposes one object.
#[derive(Module, Debug)]
pub struct Detr {
    backbone: ResNet,
    projection: Linear,
    encoder: Transformer,
    queries: Param<Tensor<2>>,
    decoder: Transformer,
    classes: Linear,
    boxes: [Linear; 3],
}

/// What each query of a [`Detr`] proposes.
#[derive(Debug, Clone)]
pub struct Proposals {
    /// The decoder's output, `[batch, queries, width]`.
    pub features: Tensor<3>,
    /// `[batch, queries, classes + 1]`; the last class is the background.
    pub logits: Tensor<3>,
    /// Each box's centre across and down, then its width and height, as fractions: `[batch, queries, 4]`.
    pub boxes: Tensor<3>,
}

impl Detr {
    /// Looks at pictures of one size.
    ///
    /// # Errors
    ///
    /// If the input is not pictures that the backbone takes.
    pub fn forward(&self, input: &Visual) -> Result<Proposals> {
        let grid = self.projection.forward(cells::as_grid(&self.backbone.encode(input, None)?)?);
        let ([batch, rows, cols, width], mask) = (grid.dims(), Mask::default());
        let places = positions::sine([rows, cols], width, &grid.device());
        let memory = cells::as_tokens(grid)?
            .map(|cells| self.encoder.forward_in(cells, Context::new(&mask).with_positions(&places, None)));

        let queries = self.queries.val().unsqueeze::<3>();
        let context = Context::new(&mask).with_memory(Some(&memory)).with_positions(&queries, Some(&places));
        let features = self.decoder.forward_in(queries.zeros_like().repeat_dim(0, batch), context);

        let ([first, second, last], relu) = (&self.boxes, Some(Activation::Relu));
        let boxes =
            ops::linear(features.clone(), &[first.fused(relu, None), second.fused(relu, None), last.fused(None, None)]);
        Ok(Proposals { logits: self.classes.forward(features.clone()), boxes: activation::sigmoid(boxes), features })
    }
}
