use std::path::Path;
use std::time::Duration;

use image::{Rgb, RgbImage};
use vlm_core::{AnyVision, TextEncoder, VisionEncoder, Visual};
use vlm_data::picture::{ImageProcessor, Pixels};
use vlm_data::text::TokenIds;
use vlm_encoders::{Detr, TextTransformer};

use super::timing::items_per_second;
use crate::workers::Workers;
use crate::{Error, LoadOptions, Precision, Result};

/// The tokens in each timed text.
const TEXT_LENGTH: usize = 64;

/// A pretrained encoder or detector, ready to be timed: on what its processor makes of a 640×480
/// photo, or on texts of 64 tokens.
#[derive(Debug)]
pub struct Encoder {
    network: Network,
    workers: Workers,
    options: LoadOptions,
}

#[derive(Debug)]
enum Network {
    Vision(AnyVision, Pixels),
    Detector(Box<Detr>, Pixels),
    Text(Box<TextTransformer>, TokenIds),
}

impl Encoder {
    /// Loads anything that [`FromPretrained`](vlm_models::FromPretrained) does.
    ///
    /// # Errors
    ///
    /// If it does not load.
    pub fn load(model: impl AsRef<Path>, options: LoadOptions) -> Result<Self> {
        let model = model.as_ref();
        let photo = |processor: &ImageProcessor| {
            processor.prepare(&RgbImage::from_fn(640, 480, |x, y| Rgb([x as u8, y as u8, (x * y) as u8])).into())
        };
        let (network, workers) =
            if let Some(((encoder, images), workers)) = if_supported(options.load_packed::<AnyVision>(model))? {
                (Network::Vision(encoder, photo(&images)?), workers)
            } else if let Some(((detr, processor), workers)) =
                if_supported(options.for_detector().load_packed::<Detr>(model))?
            {
                (Network::Detector(detr.into(), photo(&processor.images)?), workers)
            } else {
                let ((encoder, mut texts), workers) = options.load_packed::<TextTransformer>(model)?;
                texts.max_length = texts.max_length.min(TEXT_LENGTH);
                (Network::Text(encoder.into(), texts.prepare(&"a photo of dogs ".repeat(TEXT_LENGTH))?), workers)
            };
        Ok(Self { network, workers, options })
    }

    /// The precision that was asked for. With [`Precision::Auto`], layers may differ.
    pub fn precision(&self) -> Precision {
        self.options.precision
    }

    /// The number of threads that do its work.
    pub fn threads(&self) -> usize {
        self.workers.threads()
    }

    /// Items a second, as [`Bench::run`](super::Bench::run) counts them.
    ///
    /// # Errors
    ///
    /// If the batch or the callers are zero.
    pub fn time(&self, batch: usize, callers: usize, duration: Duration) -> Result<f64> {
        let pictures =
            |pixels| Pixels::stack(std::iter::repeat_n(pixels, batch), &self.options.device).map(Visual::Pixels);
        let time = |call: &(dyn Fn() -> vlm_core::Result<()> + Sync)| {
            items_per_second(batch, callers, duration, || self.workers.run(call))
        };
        match &self.network {
            Network::Vision(encoder, pixels) => {
                pictures(pixels).map(|input| time(&|| encoder.encode(&input, None).map(drop)))
            }
            Network::Detector(detr, pixels) => pictures(pixels).map(|input| time(&|| detr.forward(&input).map(drop))),
            Network::Text(encoder, ids) => {
                TokenIds::stack(std::iter::repeat_n(ids, batch)).map(|text| time(&|| encoder.encode(&text).map(drop)))
            }
        }?
    }
}

fn if_supported<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Model(vlm_models::Error::UnsupportedModel { .. })) => Ok(None),
        other => other.map(Some),
    }
}
