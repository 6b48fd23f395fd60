//! A vision encoder: one token for each horizontal band of a picture.

use vlm::compose::*;

#[derive(Config, Debug)]
pub struct BandsConfig {
    /// The pictures' side.
    side: usize,
    /// Rows of pixels in a band.
    height: usize,
    width: usize,
}

impl PartConfig for BandsConfig {
    const KIND: &'static str = "bands";
}

impl BandsConfig {
    pub fn init(&self, init: &mut Init) -> Result<Bands> {
        Error::check_range("side", self.side, 1..=4096)?;
        Error::check_range("height", self.height, 1..=self.side)?;
        Ok(Bands {
            projection: LinearConfig::new(3 * self.height * self.side, self.width).init(init),
            positions: init.random([self.side / self.height, self.width], 0.5),
            config: self.clone(),
        })
    }
}

#[derive(Module, Debug)]
pub struct Bands {
    projection: Linear,
    positions: Param<Tensor<2>>,
    #[module(skip)]
    config: BandsConfig,
}

impl VisionEncoder for Bands {
    fn profile(&self) -> VisionProfile {
        VisionProfile::new(self.config.width, VisualKind::Pixels)
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        let (pixels, BandsConfig { side, height, .. }) = (input.pixels()?, self.config.clone());
        let (batch, bands) = (input.batch_size(), side / height);
        if pixels.dims() != [batch, 3, bands * height, side] {
            return Err(Error::Shape(format!("it takes pictures of {side} pixels, not of shape {:?}", pixels.dims())));
        }
        let mut x = pixels.reshape([batch, 3, bands, height * side]).swap_dims(1, 2).flatten(2, 3);
        if let Some(hide) = hide {
            x = hide.replace(x, None)?;
        }
        let x = Activation::Gelu.apply(self.projection.forward(x) + self.positions.val().unsqueeze());
        Tokens::new(x).with_layout(Layout::grid(bands, 1))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config)
    }
}
