use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, TensorData};
use vlm_core::layers::{Linear, LinearConfig, Norm, Transformer, TransformerConfig};
use vlm_core::settings::UNSET;
use vlm_core::{
    Error, Init, Layout, PartConfig, Result, Selection, Spec, Tokens, VisionEncoder, VisionProfile, Visual, VisualKind,
};

/// The numbers that describe a box, as fractions of the picture.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum Geometry {
    /// None, as in VisualBERT.
    None,
    /// Left, top, right and bottom, as in LXMERT.
    Corners,
    /// Those and the area, as in ViLBERT.
    CornersAndArea,
    /// The corners, then width and height, as in OSCAR.
    CornersAndSides,
    /// The corners, then width, height and area, as in UNITER.
    Full,
}

impl Geometry {
    fn describe(self, [left, top, right, bottom]: [f32; 4]) -> Vec<f32> {
        let (width, height) = (right - left, bottom - top);
        match self {
            Self::None => Vec::new(),
            Self::CornersAndSides => vec![left, top, right, bottom, width, height],
            Self::Corners => vec![left, top, right, bottom],
            Self::CornersAndArea => vec![left, top, right, bottom, width * height],
            Self::Full => vec![left, top, right, bottom, width, height, width * height],
        }
    }
}

/// The settings of a [`RegionEncoder`].
#[derive(Config, Debug)]
pub struct RegionEncoderConfig {
    /// The width of a region's feature.
    pub feature_width: usize,
    /// The transformer over the regions, whose width they are projected to. With depth 0, it is only a norm.
    pub transformer: TransformerConfig,
    /// What is embedded of each box.
    #[config(default = "Geometry::Full")]
    pub geometry: Geometry,
    /// Whether the feature's embedding and the box's are each normalised before they are added.
    #[config(default = true)]
    pub separate_norms: bool,
}

impl PartConfig for RegionEncoderConfig {
    const KIND: &'static str = "region";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET, TransformerConfig::template()))
    }
}

impl RegionEncoderConfig {
    /// Creates the encoder.
    ///
    /// # Errors
    ///
    /// If the feature width is out of range, or the transformer's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<RegionEncoder> {
        Error::check_sizes(&[("feature_width", self.feature_width)])?;
        let numbers = self.geometry.describe([0.0; 4]).len();
        Ok(RegionEncoder {
            transformer: self.transformer.init(init)?,
            features: self.embedding(self.feature_width, init),
            geometry: (numbers > 0).then(|| self.embedding(numbers, init)),
            mask_token: init.random([self.feature_width], 0.02),
            config: self.clone(),
        })
    }

    fn embedding(&self, inputs: usize, init: &mut Init) -> Embedding {
        let block = &self.transformer.block;
        Embedding {
            linear: LinearConfig::new(inputs, block.width).init(init),
            norm: self.separate_norms.then(|| block.norm(init)),
        }
    }
}

/// One token for each region, from its stored feature and its box. A hidden region keeps its box.
#[derive(Module, Debug)]
pub struct RegionEncoder {
    features: Embedding,
    geometry: Option<Embedding>,
    mask_token: Param<Tensor<1>>,
    transformer: Transformer,
    #[module(skip)]
    config: RegionEncoderConfig,
}

#[derive(Module, Debug)]
struct Embedding {
    linear: Linear,
    norm: Option<Norm>,
}

impl Embedding {
    fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        self.norm.iter().fold(self.linear.forward(x), |x, norm| norm.forward(x))
    }
}

impl VisionEncoder for RegionEncoder {
    fn profile(&self) -> VisionProfile {
        VisionProfile::new(self.transformer.width(), VisualKind::Regions).with_features(Some(self.config.feature_width))
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let (mut features, (_, boxes)) = (self.features(input)?, input.regions()?);
        let [batch, count, _] = features.dims();
        if let Some(hide) = hide {
            features = hide.replace(features, Some(self.mask_token.val()))?;
        }
        let mut x = self.features.forward(features);
        if let Some(embedding) = &self.geometry {
            let numbers: Vec<f32> =
                boxes.corners().iter().flat_map(|&corners| self.config.geometry.describe(corners)).collect();
            let shape = [batch, count, numbers.len() / (batch * count)];
            x = embedding.forward(Tensor::from_data(TensorData::new(numbers, shape), &x.device())) + x;
        }
        Ok(self.transformer.forward(Tokens::new(x).with_layout(Layout::Regions(boxes.clone()))?, None))
    }

    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        let (features, _) = input.regions()?;
        match (features.dims(), self.config.feature_width) {
            ([batch, _, given], width) if batch > 0 && given == width => Ok(features),
            (dims, width) => Err(Error::Shape(format!(
                "region features of shape {dims:?} do not fit its `feature_width` of {width}; use the extractor that it was built for"
            ))),
        }
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config)
    }
}
