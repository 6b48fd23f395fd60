//! `preprocessor_config.json`, or the `image_processor` part of `processor_config.json`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};
use vlm_data::files::read_json;
use vlm_data::picture::{Filter, ImageProcessor, ImageProcessorConfig, Resize, Size};

use crate::settings::with_defaults;
use crate::{Error, ModelFiles, Result};

const OWN_FILE: &str = "preprocessor_config.json";

#[derive(Deserialize)]
struct Settings {
    do_resize: Option<bool>,
    size: Dimensions,
    default_to_square: bool,
    resample: Option<u8>,
    do_center_crop: bool,
    crop_size: Option<Dimensions>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f32>,
    do_normalize: Option<bool>,
    image_mean: PerChannel,
    image_std: PerChannel,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "it must be a number, `height` with `width`, or `shortest_edge` alone")]
enum Dimensions {
    Side(u32),
    Exact {
        height: u32,
        width: u32,
    },
    Pair(u32, u32),
    Shortest {
        shortest_edge: u32,
        #[serde(default, rename = "longest_edge")]
        _no_longest_edge: (),
    },
}

impl Dimensions {
    fn resize(self, square: bool) -> Resize {
        match self {
            Self::Side(side) if square => Resize::Exact(Size { width: side, height: side }),
            Self::Side(side) | Self::Shortest { shortest_edge: side, .. } => Resize::ShortestSide(side),
            Self::Exact { height, width } | Self::Pair(height, width) => Resize::Exact(Size { width, height }),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "it must be one number or three")]
enum PerChannel {
    Same(f32),
    Each([f32; 3]),
}

impl From<PerChannel> for [f32; 3] {
    fn from(values: PerChannel) -> Self {
        match values {
            PerChannel::Same(value) => [value; 3],
            PerChannel::Each(values) => values,
        }
    }
}

/// The processor for an encoder of pictures with side `image_size`, and the file that describes it.
pub(crate) fn read(
    files: &ModelFiles,
    defaults: Value,
    image_size: usize,
    patch_size: usize,
) -> Result<(ImageProcessor, PathBuf)> {
    let mut path = files.get_any(&["processor_config.json", OWN_FILE])?;
    let given = match read_json::<Map<String, Value>>(&path)?.remove("image_processor") {
        Some(nested) => nested,
        None => {
            path = files.get(OWN_FILE)?;
            read_json(&path)?
        }
    };
    let settings: Settings = with_defaults(&path, defaults, &given)?;
    let processor = settings.config().map_err(Error::settings(&path))?.init().map_err(Error::settings(&path))?;
    let Size { width, height } = processor.size();
    if [width, height].iter().any(|&side| side as usize / patch_size != image_size / patch_size) {
        let problem =
            format!("it gives pictures of {width}×{height}, but config.json has an `image_size` of {image_size}");
        return Err(Error::settings(&path)(problem));
    }
    Ok((processor, path))
}

impl Settings {
    fn config(self) -> Result<ImageProcessorConfig, &'static str> {
        // Indexed by Pillow's numbers.
        const FILTERS: [Filter; 6] =
            [Filter::Nearest, Filter::Lanczos, Filter::Bilinear, Filter::Bicubic, Filter::Box, Filter::Hamming];

        if self.do_resize == Some(false) {
            return Err("`do_resize` must be true, since the model takes pictures of one size");
        }
        let resize = self.size.resize(self.default_to_square);
        let Resize::Exact(crop) =
            self.crop_size.filter(|_| self.do_center_crop).map_or(resize, |crop| crop.resize(true))
        else {
            return Err("`size` or `crop_size` must fix both sides, since the model takes pictures of one size");
        };
        let filter = self.resample.map_or(Some(&Filter::Bicubic), |number| FILTERS.get(usize::from(number)));
        let (mean, deviation) = match self.do_normalize {
            Some(false) => ([0.0; 3], [1.0; 3]),
            _ => (self.image_mean.into(), self.image_std.into()),
        };
        let rescale = if self.do_rescale == Some(false) { 1.0 } else { self.rescale_factor.unwrap_or(1.0 / 255.0) };
        Ok(ImageProcessorConfig {
            resize,
            filter: *filter.ok_or("`resample` must be from 0 to 5")?,
            crop,
            rescale,
            mean,
            deviation,
        })
    }
}
