use fast_image_resize::images::ImageRef;
use fast_image_resize::{FilterType, IntoImageView, PixelType, ResizeAlg, ResizeOptions, Resizer};

use image::{DynamicImage, RgbImage};
use serde::{Deserialize, Serialize};

use super::decode::Picture;

/// A size in pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Columns.
    pub width: u32,
    /// Rows.
    pub height: u32,
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}×{}", self.width, self.height)
    }
}

/// The size that a picture is scaled to, before it is cropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resize {
    /// This size, whatever the picture's proportions.
    Exact(Size),
    /// The shorter side gets this length, and the longer keeps the proportions, rounded down.
    ShortestSide(u32),
    /// As [`ShortestSide`](Self::ShortestSide), unless the longer side would pass its own limit.
    Within {
        /// The shorter side's length.
        shortest: u32,
        /// The most for the longer side.
        longest: u32,
    },
    /// As [`Within`](Self::Within), with each side rounded down, as torchvision's detectors do.
    Fitted {
        /// The shorter side's length.
        shortest: u32,
        /// The most for the longer side.
        longest: u32,
    },
    /// As [`Within`](Self::Within), with each side then shrunk to a multiple of `step`, as ViLT does.
    Stepped {
        /// The shorter side's length.
        shortest: u32,
        /// The most for the longer side.
        longest: u32,
        /// A patch's side.
        step: u32,
    },
}

impl Resize {
    pub(super) fn apply(self, Size { width, height }: Size) -> Size {
        let fitted = |shortest: u32, longest: u32, finish: &dyn Fn(f64) -> u32| {
            let scale = (f64::from(shortest) / f64::from(width.min(height)))
                .min(f64::from(longest) / f64::from(width.max(height)));
            Size { width: finish(f64::from(width) * scale), height: finish(f64::from(height) * scale) }
        };
        match self {
            Self::Exact(size) => size,
            Self::Fitted { shortest, longest } => fitted(shortest, longest, &|side| (side as u32).max(1)),
            Self::Stepped { shortest, longest, step } => {
                fitted(shortest, longest, &|side| (side.round() as u32 / step).max(1) * step)
            }
            Self::ShortestSide(side) => {
                let scale = |length| (u64::from(side) * u64::from(length) / u64::from(width.min(height))) as u32;
                Size { width: scale(width), height: scale(height) }
            }
            Self::Within { shortest, longest } => {
                let (short, long) = (f64::from(width.min(height)), f64::from(width.max(height)));
                let (shortest, longest) = (f64::from(shortest), f64::from(longest));
                let exact = if long / short * shortest > longest { longest * short / long } else { shortest };
                // transformers keeps a picture whose shorter side is right already, which a very thin one must not exploit.
                let is_kept = exact.round_ties_even() == short && long <= 2.0 * longest;
                let (short, long) =
                    (exact.round_ties_even().max(1.0), if is_kept { long } else { (exact * long / short).max(1.0) });
                let (width, height) = if width < height { (short, long) } else { (long, short) };
                Size { width: width as u32, height: height as u32 }
            }
        }
    }
}

/// A resampling filter, as Pillow and torchvision define it. All but the first two are antialiased.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Filter {
    /// The nearest pixel.
    Nearest,
    /// A line between the two nearest pixels, as PyTorch's `interpolate` has.
    Linear,
    /// The mean of the covered pixels.
    Box,
    /// A triangle.
    Bilinear,
    /// A Hamming window.
    Hamming,
    /// Catmull-Rom's cubic.
    Bicubic,
    /// Lanczos's window, with three lobes.
    Lanczos,
}

impl Filter {
    fn algorithm(self) -> ResizeAlg {
        ResizeAlg::Convolution(match self {
            Self::Nearest => return ResizeAlg::Nearest,
            Self::Linear => return ResizeAlg::Interpolation(FilterType::Bilinear),
            Self::Box => FilterType::Box,
            Self::Bilinear => FilterType::Bilinear,
            Self::Hamming => FilterType::Hamming,
            Self::Bicubic => FilterType::CatmullRom,
            Self::Lanczos => FilterType::Lanczos3,
        })
    }
}

/// Scaled pixels that are computed on each side of a crop, as a multiple of its length.
const MARGIN: u32 = 2;

/// Scales the picture, and gives the upright `crop` from its centre, which must fit.
///
/// The width is scaled first and rounded to bytes, as torchvision does; a single call differs by up
/// to 11 levels. The picture is turned last, since turning a large photo costs as much as decoding it.
pub(super) fn resize_and_crop(picture: &Picture, resize: Resize, crop: Option<Size>, filter: Filter) -> RgbImage {
    let (width, height) = picture.size;
    let stored =
        ImageRef::new(width, height, (*picture.pixels).as_ref(), PixelType::U8x3).expect("the pixels fill the picture");
    let (is_sideways, scaled) = (picture.is_sideways(), resize.apply(picture.upright_size()));
    let crop = crop.unwrap_or(scaled);
    let narrowed = scale_axis(&stored, is_sideways, scaled.width, crop.width, filter);
    let mut small = DynamicImage::from(scale_axis(&narrowed, !is_sideways, scaled.height, crop.height, filter));
    small.apply_orientation(picture.orientation);
    small
        .crop_imm((small.width() - crop.width) / 2, (small.height() - crop.height) / 2, crop.width, crop.height)
        .into_rgb8()
}

/// Scales one axis to the length `scaled`, less equal parts at both ends that lie far from the `kept` middle.
///
/// So a thin picture never becomes a huge one, while an ordinary one is scaled whole, as in the reference.
fn scale_axis(image: &impl IntoImageView, vertical: bool, scaled: u32, kept: u32, filter: Filter) -> RgbImage {
    let (width, height) = (image.width(), image.height());
    let skipped = ((scaled - kept) / 2).saturating_sub(MARGIN * kept);
    let length = f64::from(if vertical { height } else { width });
    let start = f64::from(skipped) * length / f64::from(scaled);
    let (extent, computed) = (length - 2.0 * start, scaled - 2 * skipped);

    let options = ResizeOptions::new().resize_alg(filter.algorithm());
    let (mut out, options) = if vertical {
        (RgbImage::new(width, computed), options.crop(0.0, start, width.into(), extent))
    } else {
        (RgbImage::new(computed, height), options.crop(start, 0.0, extent, height.into()))
    };
    Resizer::new().resize(image, &mut out, &options).expect("the window lies inside the picture");
    out
}
