use image::RgbImage;
use vlm_core::Rng;

use super::decode::Picture;

/// Smaller crops of a few-shot example too often lose what makes it one.
const LEAST_AREA: f32 = 0.5;
/// The most by which a crop's proportions differ from the picture's.
const MOST_STRETCH: f32 = 4.0 / 3.0;

/// A random part of the picture, as it was stored.
pub(super) fn random_crop(picture: &Picture, rng: &mut Rng) -> RgbImage {
    let area = LEAST_AREA + (1.0 - LEAST_AREA) * rng.f32();
    let stretch = MOST_STRETCH.powf(2.0 * rng.f32() - 1.0);
    let mut span = |side: u32, share: f32| {
        let length = ((side as f32 * share.sqrt()).round() as u32).clamp(1, side);
        (rng.u32(..=side - length) as usize, length)
    };
    let ((left, width), (top, height)) = (span(picture.size.0, area * stretch), span(picture.size.1, area / stretch));
    let rows = (*picture.pixels).as_ref().chunks(3 * picture.size.0 as usize).skip(top).take(height as usize);
    let rows: Vec<_> = rows.map(|row| &row[3 * left..][..3 * width as usize]).collect();
    RgbImage::from_raw(width, height, rows.concat()).expect("the rows fill the crop")
}
