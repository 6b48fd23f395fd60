use burn::config::Config;
use burn::module::Module;
use burn::tensor::{Tensor, TensorData};
use vlm_core::layers::TransformerConfig;
use vlm_core::ops::RoiAlign;
use vlm_core::{
    Boxes, Error, Init, PartConfig, Result, Selection, Spec, Tokens, VisionEncoder, VisionProfile, Visual, VisualKind,
};

use crate::{Geometry, RegionEncoder, RegionEncoderConfig, ResNet, cells};

/// The settings of a [`RoiEncoder`].
#[derive(Config, Debug)]
pub struct RoiEncoderConfig {
    /// As [`RegionEncoderConfig::transformer`].
    pub transformer: TransformerConfig,
    /// How a box is pooled. Its bins, side by side, are the region's feature.
    #[config(default = "RoiAlign::new([1, 1])")]
    pub pooling: RoiAlign,
    /// What is embedded of each box.
    #[config(default = "Geometry::Full")]
    pub geometry: Geometry,
}

impl PartConfig for RoiEncoderConfig {
    const KIND: &'static str = "roi";

    fn template() -> Option<Self> {
        Some(Self::new(TransformerConfig::template()))
    }
}

impl RoiEncoderConfig {
    /// Creates the encoder over `backbone`, which gives a grid.
    ///
    /// # Errors
    ///
    /// If `backbone` does not take plain pictures, or a setting is invalid.
    pub fn init<B: VisionEncoder>(&self, backbone: B, init: &mut Init) -> Result<RoiEncoder<B>> {
        let RoiAlign { bins: [down, across], samples, .. } = self.pooling;
        [down, across, samples.unwrap_or(1)]
            .into_iter()
            .try_for_each(|size| Error::check_range("pooling", size, 1..=64))?;
        let regions = RegionEncoderConfig::new(
            down * across * cells::picture_profile("a RoI encoder", &backbone)?.width,
            self.transformer.clone(),
        );
        Ok(RoiEncoder { backbone, regions: regions.with_geometry(self.geometry).init(init)?, config: self.clone() })
    }
}

/// One token for each given box, pooled from a backbone's grid by RoIAlign.
///
/// Its features are the pooled ones, so freeze the backbone to give regression a target that stays still.
#[derive(Module, Debug)]
pub struct RoiEncoder<B = ResNet> {
    backbone: B,
    regions: RegionEncoder,
    #[module(skip)]
    config: RoiEncoderConfig,
}

impl<B: VisionEncoder> RoiEncoder<B> {
    /// `[batch, boxes, bins × channels]`.
    fn pool(&self, pixels: Tensor<4>, boxes: &Boxes) -> Result<Tensor<3>> {
        let [_, _, height, width] = pixels.dims();
        let grid = cells::as_grid(&self.backbone.encode(&Visual::Pixels(pixels), None)?)?;
        let [_, rows, cols, _] = grid.dims();
        // The last cells need not end where the picture does.
        let extent = self
            .backbone
            .profile()
            .stride
            .map_or([rows as f32, cols as f32], |stride| [height, width].map(|side| side as f32 / stride as f32));
        let in_cells: Vec<_> = boxes.corners().iter().map(|&corners| scaled(corners, extent)).collect();
        Ok(self.config.pooling.pool(grid, &in_cells).flatten(2, 4))
    }
}

impl<B: VisionEncoder> VisionEncoder for RoiEncoder<B> {
    fn profile(&self) -> VisionProfile {
        let regions = self.regions.profile();
        VisionProfile::new(regions.width, VisualKind::Boxed).with_features(regions.feature_width)
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let (mut pixels, boxes) = input.boxed()?;
        // The backbone spreads a region's content to the others, so its pixels are hidden too.
        if let Some(hide) = hide {
            hide.check(boxes.real().dims())?;
            pixels = erase(pixels, boxes, hide);
        }
        self.regions.encode(&Visual::Regions(self.pool(pixels, boxes)?, boxes.clone()), hide)
    }

    fn features(&self, input: &Visual) -> Result<Tensor<3>> {
        input.boxed().and_then(|(pixels, boxes)| self.pool(pixels, boxes))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::around(&self.config, self.backbone.spec())
    }
}

fn scaled([left, top, right, bottom]: [f32; 4], [height, width]: [f32; 2]) -> [f32; 4] {
    [left * width, top * height, right * width, bottom * height]
}

/// Zeros every pixel that a chosen box touches.
fn erase(pixels: Tensor<4>, boxes: &Boxes, hide: &Selection) -> Tensor<4> {
    let dims @ [batch, _, height, width] = pixels.dims();
    let touched = |start: f32, end: f32, side: usize| (start as usize).min(side)..(end.ceil() as usize).min(side);
    let mut hidden = vec![false; batch * height * width];
    for (row, index) in hide.iter() {
        let [left, top, right, bottom] = scaled(boxes.row(row)[index], [height as f32, width as f32]);
        for y in touched(top, bottom, height) {
            hidden[(row * height + y) * width..][touched(left, right, width)].fill(true);
        }
    }
    let hidden = Tensor::<4, _>::from_bool(TensorData::new(hidden, [batch, 1, height, width]), &pixels.device());
    pixels.mask_fill(hidden.expand(dims), 0.0)
}
