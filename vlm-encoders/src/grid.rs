use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Int, Tensor};
use vlm_core::layers::{Linear, LinearConfig, Transformer, TransformerConfig};
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, Init, Layout, PartConfig, Result, Selection, Spec, Tokens, VisionEncoder, VisionProfile, Visual,
};

use crate::{Dictionary, DictionaryConfig, ResNet, cells, positions};

/// The settings of a [`GridEncoder`].
#[derive(Config, Debug)]
pub struct GridEncoderConfig {
    /// The transformer over the cells, whose width they are projected to. With depth 0, it is only a norm.
    pub transformer: TransformerConfig,
    /// The dictionary that the cells are rounded to, if there is one.
    pub dictionary: Option<DictionaryConfig>,
}

impl PartConfig for GridEncoderConfig {
    const KIND: &'static str = "grid";

    fn template() -> Option<Self> {
        Some(Self::new(TransformerConfig::template()).with_dictionary(Some(DictionaryConfig::new(UNSET))))
    }
}

impl GridEncoderConfig {
    /// Creates the encoder over `backbone`, which may be pretrained and may be frozen.
    ///
    /// # Errors
    ///
    /// If `backbone` does not take plain pictures, or a setting is invalid.
    pub fn init<B: VisionEncoder>(&self, backbone: B, init: &mut Init) -> Result<GridEncoder<B>> {
        let transformer = self.transformer.init(init)?;
        let width = transformer.width();
        Ok(GridEncoder {
            projection: LinearConfig::new(cells::picture_profile("a grid encoder", &backbone)?.width, width).init(init),
            backbone,
            dictionary: self.dictionary.as_ref().map(|dictionary| dictionary.init(width, init)).transpose()?,
            mask_token: init.random([width], 0.02),
            transformer,
            config: self.clone(),
        })
    }
}

/// A convolutional grid as tokens, with 2-D sine positions, as in Pixel-BERT and SOHO.
#[derive(Module, Debug)]
pub struct GridEncoder<B = ResNet> {
    backbone: B,
    projection: Linear,
    dictionary: Option<Dictionary>,
    mask_token: Param<Tensor<1>>,
    transformer: Transformer,
    #[module(skip)]
    config: GridEncoderConfig,
}

impl<B: VisionEncoder> GridEncoder<B> {
    /// The backbone.
    pub fn backbone(&self) -> &B {
        &self.backbone
    }

    /// The visual dictionary.
    pub fn dictionary(&self) -> Option<&Dictionary> {
        self.dictionary.as_ref()
    }

    /// `[batch, rows, cols, width]`.
    fn project(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tensor<4>> {
        Ok(self.projection.forward(cells::as_grid(&self.backbone.encode(input, hide)?)?))
    }
}

impl<B: VisionEncoder> VisionEncoder for GridEncoder<B> {
    fn profile(&self) -> VisionProfile {
        let backbone = self.backbone.profile();
        VisionProfile::new(self.transformer.width(), backbone.takes)
            .with_features(backbone.feature_width)
            .with_stride(backbone.stride)
            .with_hiding(backbone.hides)
            .with_codes(self.config.dictionary.as_ref().map(|dictionary| dictionary.codes))
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let grid = self.project(input, hide)?;
        let [batch, rows, cols, width] = grid.dims();
        let mut x = grid.flatten(0, 2);
        if let Some(dictionary) = &self.dictionary {
            if hide.is_none() {
                dictionary.learn(x.clone());
            }
            x = dictionary.quantize(x);
        }
        let mut x = x.reshape([batch, rows * cols, width]);
        if let Some(hide) = hide {
            x = hide.replace(x, Some(self.mask_token.val()))?;
        }
        let positions = positions::sine([rows, cols], width, &x.device());
        Ok(self.transformer.forward(Tokens::new(x + positions).with_layout(Layout::grid(rows, cols))?, None))
    }

    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        self.backbone.features(input)
    }

    fn codes(&self, input: &Visual) -> Result<Tensor<2, Int>> {
        let dictionary =
            self.dictionary.as_ref().ok_or_else(|| Error::Refused("it has no visual dictionary".into()))?;
        Ok(dictionary.nearest(self.project(input, None)?.flatten(0, 2)).reshape([input.batch_size() as i32, -1]))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::around(&self.config, self.backbone.spec())
    }
}
