use std::path::Path;

use image::{Rgb, RgbImage};
use vlm_core::{AnyVision, TextEncoder, VisionEncoder, Visual};
use vlm_data::picture::{ImageProcessor, Pixels};
use vlm_data::text::TokenIds;
use vlm_encoders::{Detr, TextTransformer};

use super::{Call, Workload};
use crate::engine::{Engine, read_back};
use crate::{Error, LoadOptions, Precision, Result};

/// The tokens in each timed text.
const TEXT_LENGTH: usize = 64;

enum Encoder {
    Vision(AnyVision, Pixels),
    Detector(Box<Detr>, Pixels),
    Text(Box<TextTransformer>, TokenIds),
}

pub(super) fn load(model: &Path, options: &LoadOptions, engine: &Engine) -> Result<(Box<dyn Workload>, Precision)> {
    let photo = |processor: &ImageProcessor| {
        processor.prepare(&RgbImage::from_fn(640, 480, |x, y| Rgb([x as u8, y as u8, (x * y) as u8])).into())
    };
    let (files, for_detector) = (options.files(model)?, options.for_detector());
    if let Some((encoder, images)) = if_supported(options.load_packed::<AnyVision>(&files, engine))? {
        return Ok((Box::new(Encoder::Vision(encoder, photo(&images)?)), options.precision));
    }
    if let Some((detr, processor)) = if_supported(for_detector.load_packed::<Detr>(&files, engine))? {
        return Ok((Box::new(Encoder::Detector(detr.into(), photo(&processor.images)?)), for_detector.precision));
    }
    let (encoder, mut texts) = options.load_packed::<TextTransformer>(&files, engine)?;
    texts.max_length = texts.max_length.min(TEXT_LENGTH);
    let ids = texts.prepare(&"a photo of dogs ".repeat(TEXT_LENGTH))?;
    Ok((Box::new(Encoder::Text(encoder.into(), ids)), options.precision))
}

impl Workload for Encoder {
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)> {
        let pictures = |pixels| Pixels::stack(std::iter::repeat_n(pixels, batch), &engine.device).map(Visual::Pixels);
        let forward: Box<dyn Fn() -> vlm_core::Result<_> + Sync> = match self {
            Self::Vision(encoder, pixels) => {
                let input = pictures(pixels)?;
                Box::new(move || Ok(encoder.encode(&input, None)?.values()))
            }
            Self::Detector(detr, pixels) => {
                let input = pictures(pixels)?;
                Box::new(move || Ok(detr.forward(&input)?.boxes))
            }
            Self::Text(encoder, ids) => {
                let text = TokenIds::stack(std::iter::repeat_n(ids, batch))?;
                Box::new(move || Ok(encoder.encode(&text)?.values()))
            }
        };
        // A lazy backend may skip work whose result is dropped unread.
        let call = move || read_back(engine.run(&forward)?).map(drop).map_err(Error::Run);
        Ok((Box::new(call), batch))
    }
}

fn if_supported<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Model(vlm_models::Error::UnsupportedModel { .. })) => Ok(None),
        other => other.map(Some),
    }
}
