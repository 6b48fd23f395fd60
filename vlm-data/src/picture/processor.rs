use serde::{Deserialize, Serialize};
use vlm_core::Rng;

use super::augment::random_crop;
use super::decode::Picture;
use super::resize::resize_and_crop;
use super::{Filter, ImageSource, Pixels, Resize, Size};
use crate::Result;

/// Keeps the scaled length of the thinnest allowed picture within `u32`.
const MAX_SCALED_SIDE: u32 = 8192;

/// How a model wants its pictures: scaled, cropped, then normalised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ImageProcessorConfig {
    /// The size to scale to.
    pub resize: Resize,
    /// The filter to scale with.
    pub filter: Filter,
    /// The part that is kept, from the centre, if not all is. An odd margin leaves more on the right and below.
    pub crop: Option<Size>,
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
        let (Size { width, height }, sides) = match self.resize {
            Resize::Exact(size) => (size, [size.width, size.height]),
            Resize::ShortestSide(_) if self.crop.is_none() => {
                return invalid("crop", "must bound the longer side".into());
            }
            Resize::ShortestSide(side) => (Size { width: side, height: side }, [side; 2]),
            Resize::Stepped { shortest, step, .. } if !(1..=shortest).contains(&step) => {
                return invalid("resize", "must have a step from 1 to the shorter side".into());
            }
            Resize::Within { shortest, longest }
            | Resize::Fitted { shortest, longest }
            | Resize::Stepped { shortest, longest, .. } => (Size { width: 1, height: 1 }, [shortest, longest]),
        };
        if !sides.iter().all(|side| (1..=MAX_SCALED_SIDE).contains(side)) {
            return invalid("resize", format!("must be from 1 to {MAX_SCALED_SIDE} pixels"));
        }
        if self.crop.is_some_and(|crop| !(1..=width).contains(&crop.width) || !(1..=height).contains(&crop.height)) {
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
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "ImageProcessorConfig", into = "ImageProcessorConfig")]
pub struct ImageProcessor {
    config: ImageProcessorConfig,
    levels: [[f32; 256]; 3],
}

impl TryFrom<ImageProcessorConfig> for ImageProcessor {
    type Error = vlm_core::Error;

    fn try_from(config: ImageProcessorConfig) -> vlm_core::Result<Self> {
        config.init()
    }
}

impl From<ImageProcessor> for ImageProcessorConfig {
    fn from(processor: ImageProcessor) -> Self {
        processor.config
    }
}

impl ImageProcessor {
    /// The size of every prepared picture; `None` if each keeps its own proportions.
    pub fn size(&self) -> Option<Size> {
        self.config.crop.or(if let Resize::Exact(size) = self.config.resize { Some(size) } else { None })
    }

    /// Itself if its pictures all have one size. Otherwise, one that scales them to the square of its shorter side, so that they can share a batch.
    #[must_use]
    pub fn uniform(self) -> Self {
        let (Resize::Within { shortest, .. } | Resize::Fitted { shortest, .. } | Resize::Stepped { shortest, .. }) =
            self.config.resize
        else {
            return self;
        };
        self.with_size(Size { width: shortest, height: shortest }).expect("that side has been checked")
    }

    /// The same filter and normalisation, with the whole picture scaled to `size`. Nothing is cropped,
    /// so boxes keep their fractions.
    ///
    /// # Errors
    ///
    /// If a side is zero, or over the limit.
    pub fn with_size(&self, size: Size) -> vlm_core::Result<Self> {
        ImageProcessorConfig { resize: Resize::Exact(size), crop: None, ..self.config }.init()
    }

    /// Decodes a picture, sets it upright and on white, then scales, crops and normalises it.
    ///
    /// # Errors
    ///
    /// If the picture is unreadable, incomplete, in an unknown format, or past a limit.
    pub fn prepare(&self, source: &ImageSource) -> Result<Pixels> {
        Ok(self.scale(&source.open()?, false))
    }

    /// As [`prepare`](Self::prepare), for a random crop of at least half the picture, which is mirrored half the time.
    ///
    /// # Errors
    ///
    /// As [`prepare`](Self::prepare).
    pub fn prepare_augmented(&self, source: &ImageSource, rng: &mut Rng) -> Result<Pixels> {
        let mut picture = source.open()?;
        let crop = random_crop(&picture, rng);
        (picture.size, picture.pixels) = (crop.dimensions(), Box::new(crop.into_raw()));
        Ok(self.scale(&picture, rng.bool()))
    }

    pub(super) fn filter(&self) -> Filter {
        self.config.filter
    }

    pub(super) fn scale(&self, picture: &Picture, mirrored: bool) -> Pixels {
        let ImageProcessorConfig { resize, crop, filter, .. } = self.config;
        let mut image = resize_and_crop(picture, resize, crop, filter);
        if mirrored {
            image::imageops::flip_horizontal_in_place(&mut image);
        }
        let mut values = Vec::with_capacity(image.len());
        for (channel, levels) in self.levels.iter().enumerate() {
            values.extend(image.pixels().map(|pixel| levels[usize::from(pixel[channel])]));
        }
        Pixels {
            values,
            size: Size { width: image.width(), height: image.height() },
            original_size: picture.upright_size(),
        }
    }
}
