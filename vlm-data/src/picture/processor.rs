use burn::tensor::{Device, Tensor, TensorData};
use vlm_core::Visual;

use super::resize::resize_and_crop;
use super::{Filter, ImageSource, Resize, Size};
use crate::Result;

/// Keeps the scaled length of the thinnest allowed picture within `u32`.
const MAX_SCALED_SIDE: u32 = 8192;

/// How a model wants its pictures: scaled, cropped, then normalised.
#[derive(Debug, Clone, PartialEq)]
pub struct ImageProcessorConfig {
    /// The size to scale to.
    pub resize: Resize,
    /// The filter to scale with.
    pub filter: Filter,
    /// The part that is kept, from the centre. An odd margin leaves more on the right and below.
    pub crop: Size,
    /// The factor on levels from 0 to 255.
    pub rescale: f32,
    /// Subtracted from red, green and blue after rescaling.
    pub mean: [f32; 3],
    /// Divides red, green and blue last.
    pub deviation: [f32; 3],
}

impl ImageProcessorConfig {
    /// Creates the processor.
    ///
    /// # Errors
    ///
    /// If the crop does not fit in every scaled picture, or normalising gives no finite number.
    pub fn init(self) -> vlm_core::Result<ImageProcessor> {
        let invalid = |field, problem| Err(vlm_core::Error::Config { field, problem });
        let Size { width, height } = self.resize.apply(Size { width: 1, height: 1 });
        if width.max(height) > MAX_SCALED_SIDE {
            return invalid("resize", format!("must be at most {MAX_SCALED_SIDE} pixels"));
        }
        if !(1..=width).contains(&self.crop.width) || !(1..=height).contains(&self.crop.height) {
            return invalid("crop", format!("must fit in the scaled picture, which can be {width}×{height}"));
        }
        let levels = [0, 1, 2].map(|channel| {
            std::array::from_fn(|level| (level as f32 * self.rescale - self.mean[channel]) / self.deviation[channel])
        });
        if !levels.as_flattened().iter().all(|level: &f32| level.is_finite()) {
            return invalid("deviation", "must not be zero, and the mean must be finite".into());
        }
        Ok(ImageProcessor { config: self, levels })
    }
}

/// Decodes pictures and prepares them for one model.
#[derive(Debug, Clone)]
pub struct ImageProcessor {
    config: ImageProcessorConfig,
    levels: [[f32; 256]; 3],
}

/// One prepared picture.
#[derive(Debug, Clone, PartialEq)]
pub struct Pixels(Vec<f32>);

impl Pixels {
    /// The normalised levels, `[3, height, width]`.
    pub fn values(&self) -> &[f32] {
        &self.0
    }
}

impl ImageProcessor {
    /// The size of every prepared picture.
    pub fn size(&self) -> Size {
        self.config.crop
    }

    /// Decodes a picture, sets it upright and on white, then scales, crops and normalises it.
    ///
    /// # Errors
    ///
    /// If the picture is unreadable, incomplete, in an unknown format, or past a limit.
    pub fn prepare(&self, source: &ImageSource) -> Result<Pixels> {
        let ImageProcessorConfig { resize, crop, filter, .. } = self.config;
        let image = resize_and_crop(&source.open()?, resize, crop, filter);
        let mut values = Vec::with_capacity(image.len());
        for (channel, levels) in self.levels.iter().enumerate() {
            values.extend(image.pixels().map(|pixel| levels[usize::from(pixel[channel])]));
        }
        Ok(Pixels(values))
    }

    /// Stacks pictures that this processor prepared.
    pub fn batch(&self, pictures: &[Pixels], device: &Device) -> Visual {
        let Size { width, height } = self.size();
        let values = pictures.iter().map(Pixels::values).collect::<Vec<_>>().concat();
        Visual::Pixels(Tensor::from_data(
            TensorData::new(values, [pictures.len(), 3, height as usize, width as usize]),
            device,
        ))
    }
}
