//! `preprocessor_config.json`, or the `image_processor` part of `processor_config.json`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use vlm_data::files::read_json;
use vlm_data::picture::{Filter, ImageProcessor, ImageProcessorConfig, Resize, Size};

use crate::settings::with_defaults;
use crate::{Error, ModelFiles, Result};

const OWN_FILE: &str = "preprocessor_config.json";
const CLIP_MEAN: [f64; 3] = [0.48145466, 0.4578275, 0.40821073];
const CLIP_DEVIATION: [f64; 3] = [0.26862954, 0.26130258, 0.27577711];

/// transformers' processors, which differ in what they assume for the keys that a file leaves out.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Defaults {
    Blip,
    Clip,
    ConvNext,
    Detr,
    Flava,
    Idefics3,
    Siglip,
    VideoMae,
    Vilt,
    Vit,
}

impl Defaults {
    fn of_class(name: &str) -> Option<Self> {
        let classes = [
            ("Bit", Self::Clip),
            ("CLIP", Self::Clip),
            ("ConvNext", Self::ConvNext),
            ("Detr", Self::Detr),
            ("Siglip", Self::Siglip),
            ("ViT", Self::Vit),
        ];
        classes.into_iter().find(|(start, _)| name.starts_with(start)).map(|(_, defaults)| defaults)
    }

    fn settings(self) -> Value {
        match self {
            Self::Blip => {
                json!({"size": 384, "default_to_square": true, "image_mean": CLIP_MEAN, "image_std": CLIP_DEVIATION})
            }
            Self::Clip => json!({
                "size": 224, "default_to_square": false, "do_center_crop": true, "crop_size": 224,
                "image_mean": CLIP_MEAN, "image_std": CLIP_DEVIATION,
            }),
            Self::ConvNext => {
                json!({"size": 384, "default_to_square": false, "crop_pct": 0.875, "image_mean": 0.5, "image_std": 0.5})
            }
            Self::Detr => json!({
                "size": 800, "max_size": 1333, "default_to_square": false, "resample": 2,
                "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225],
            }),
            Self::Flava => json!({
                "size": 224, "default_to_square": true, "do_center_crop": true, "crop_size": 224,
                "image_mean": CLIP_MEAN, "image_std": CLIP_DEVIATION,
            }),
            Self::VideoMae => json!({
                "size": 224, "default_to_square": false, "do_center_crop": true, "crop_size": 224, "resample": 2,
                "image_mean": 0.5, "image_std": 0.5,
            }),
            Self::Vilt => {
                json!({"size": 384, "max_size": 639, "default_to_square": false, "image_mean": 0.5, "image_std": 0.5})
            }
            Self::Idefics3 => {
                json!({"size": 364, "default_to_square": true, "resample": 1, "image_mean": 0.5, "image_std": 0.5})
            }
            Self::Siglip => json!({"size": 224, "default_to_square": true, "image_mean": 0.5, "image_std": 0.5}),
            Self::Vit => {
                json!({"size": 224, "default_to_square": true, "resample": 2, "image_mean": 0.5, "image_std": 0.5})
            }
        }
    }
}

#[derive(Deserialize)]
struct Settings {
    do_resize: Option<bool>,
    size: Dimensions,
    default_to_square: bool,
    resample: Option<u8>,
    max_size: Option<u32>,
    crop_pct: Option<f64>,
    do_center_crop: Option<bool>,
    crop_size: Option<Dimensions>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f32>,
    do_normalize: Option<bool>,
    image_mean: PerChannel,
    image_std: PerChannel,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "it must be a number, `height` with `width`, or `shortest_edge`")]
enum Dimensions {
    Side(u32),
    Exact { height: u32, width: u32 },
    Pair(u32, u32),
    Shortest { shortest_edge: u32, longest_edge: Option<u32> },
}

impl Dimensions {
    fn resize(self, square: bool, longest: Option<u32>) -> Resize {
        let bounded = |shortest, longest: Option<u32>| {
            longest.map_or(Resize::ShortestSide(shortest), |longest| Resize::Within { shortest, longest })
        };
        match self {
            Self::Side(side) if square => Resize::Exact(Size { width: side, height: side }),
            Self::Side(side) => bounded(side, longest),
            Self::Shortest { shortest_edge, longest_edge } => bounded(shortest_edge, longest_edge),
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

/// The processor, and the file that describes it.
pub(crate) fn read(files: &ModelFiles, defaults: Defaults) -> Result<(ImageProcessor, PathBuf)> {
    let (given, path) = find(files)?;
    let class = given["image_processor_type"].as_str().or(given["feature_extractor_type"].as_str());
    Ok((parse(&given, class.and_then(Defaults::of_class).unwrap_or(defaults).settings(), &path)?, path))
}

/// As [`read`], for a processor with keys of its own: `adjust` reads them, and may set the usual ones.
pub(crate) fn read_with<T: DeserializeOwned>(
    files: &ModelFiles,
    (defaults, own_defaults): (Defaults, Value),
    adjust: impl FnOnce(&T, &mut Value),
) -> Result<(ImageProcessor, T, PathBuf)> {
    let (mut given, path) = find(files)?;
    let own = with_defaults(&path, own_defaults, &given)?;
    adjust(&own, &mut given);
    Ok((parse(&given, defaults.settings(), &path)?, own, path))
}

fn find(files: &ModelFiles) -> Result<(Value, PathBuf)> {
    let path = files.get_any(&["processor_config.json", OWN_FILE])?;
    if let Some(nested) = read_json::<Map<String, Value>>(&path)?.remove("image_processor") {
        return Ok((nested, path));
    }
    let path = files.get(OWN_FILE)?;
    Ok((read_json(&path)?, path))
}

fn parse(given: &Value, defaults: Value, path: &Path) -> Result<ImageProcessor> {
    let settings: Settings = with_defaults(path, defaults, given)?;
    settings.config().map_err(Error::settings(path))?.init().map_err(Error::settings(path))
}

/// Other sizes would run, with interpolated positions, and not give the model's vectors.
pub(crate) fn check_size(processor: &ImageProcessor, image_size: usize, patch_size: usize) -> Result<(), String> {
    let size = processor.size().ok_or("`size` or `crop_size` must fix both sides")?;
    if [size.width, size.height].iter().all(|&side| side as usize / patch_size == image_size / patch_size) {
        return Ok(());
    }
    Err(format!("it gives pictures of {size}, but config.json has an `image_size` of {image_size}"))
}

impl Settings {
    fn geometry(&self) -> Result<(Resize, Option<Size>), &'static str> {
        /// From this side up, ConvNeXt's processor scales a picture whole.
        const UNCROPPED: u32 = 384;

        let resize = self.size.resize(self.default_to_square, self.max_size);
        let crop = self.crop_size.filter(|_| self.do_center_crop == Some(true)).map(|crop| crop.resize(true, None));
        match (resize, self.crop_pct, crop) {
            (Resize::ShortestSide(side), Some(share), None) => {
                let square = Size { width: side, height: side };
                let scaled = Resize::ShortestSide((f64::from(side) / share) as u32);
                Ok(if side < UNCROPPED { (scaled, Some(square)) } else { (Resize::Exact(square), None) })
            }
            (_, _, Some(Resize::Exact(crop))) => Ok((resize, Some(crop))),
            (Resize::Exact(_) | Resize::Within { .. }, _, None) => Ok((resize, None)),
            _ => Err("`size` or `crop_size` must fix both sides"),
        }
    }

    fn config(self) -> Result<ImageProcessorConfig, &'static str> {
        // Indexed by Pillow's numbers.
        const FILTERS: [Filter; 6] =
            [Filter::Nearest, Filter::Lanczos, Filter::Bilinear, Filter::Bicubic, Filter::Box, Filter::Hamming];

        if self.do_resize == Some(false) {
            return Err("`do_resize` must be true");
        }
        let (resize, crop) = self.geometry()?;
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
