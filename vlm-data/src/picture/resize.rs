use fast_image_resize::images::ImageRef;
use fast_image_resize::{FilterType, IntoImageView, PixelType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};

use super::decode::Picture;

/// A size in pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    /// Columns.
    pub width: u32,
    /// Rows.
    pub height: u32,
}

/// The size that a picture is scaled to, before it is cropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resize {
    /// This size, whatever the picture's proportions.
    Exact(Size),
    /// The shorter side gets this length, and the longer keeps the proportions, rounded down.
    ShortestSide(u32),
}

impl Resize {
    pub(super) fn apply(self, Size { width, height }: Size) -> Size {
        match self {
            Self::Exact(size) => size,
            Self::ShortestSide(side) => {
                let scale = |length| (u64::from(side) * u64::from(length) / u64::from(width.min(height))) as u32;
                Size { width: scale(width), height: scale(height) }
            }
        }
    }
}

/// A resampling filter, as Pillow and torchvision define it. All but the first are antialiased.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filter {
    /// The nearest pixel.
    Nearest,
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
            Self::Box => FilterType::Box,
            Self::Bilinear => FilterType::Bilinear,
            Self::Hamming => FilterType::Hamming,
            Self::Bicubic => FilterType::CatmullRom,
            Self::Lanczos => FilterType::Lanczos3,
        })
    }
}

/// An axis of the upright picture, as it lies in the stored one.
#[derive(Clone, Copy)]
struct Axis {
    vertical: bool,
    reversed: bool,
}

fn stored_axes(orientation: Orientation) -> [Axis; 2] {
    let (transposed, x_reversed, y_reversed) = match orientation {
        Orientation::NoTransforms => (false, false, false),
        Orientation::FlipHorizontal => (false, true, false),
        Orientation::FlipVertical => (false, false, true),
        Orientation::Rotate180 => (false, true, true),
        Orientation::Rotate90FlipH => (true, false, false),
        Orientation::Rotate90 => (true, true, false),
        Orientation::Rotate270 => (true, false, true),
        Orientation::Rotate270FlipH => (true, true, true),
    };
    [Axis { vertical: transposed, reversed: x_reversed }, Axis { vertical: !transposed, reversed: y_reversed }]
}

/// Scales the picture, and gives the upright `crop` from its centre, which must fit.
///
/// The width is scaled first and rounded to bytes, as torchvision does; a single call differs by up
/// to 11 levels. The picture is turned last, since turning a large photo costs as much as decoding it.
pub(super) fn resize_and_crop(picture: &Picture, resize: Resize, crop: Size, filter: Filter) -> RgbImage {
    let [x, y] = stored_axes(picture.orientation);
    let (width, height) = picture.size;
    let stored = &ImageRef::new(width, height, (*picture.pixels).as_ref(), PixelType::U8x3)
        .expect("the pixels fill the picture");
    let scaled = resize.apply(Size { width: length(stored, x), height: length(stored, y) });
    let narrowed = scale_axis(stored, x, scaled.width, crop.width, filter);
    let mut small = DynamicImage::from(scale_axis(&narrowed, y, scaled.height, crop.height, filter));
    small.apply_orientation(picture.orientation);
    small.into_rgb8()
}

fn length(image: &impl IntoImageView, axis: Axis) -> u32 {
    if axis.vertical { image.height() } else { image.width() }
}

/// Only the `kept` middle of the `scaled` pixels is computed, so a thin picture never becomes a huge one.
fn scale_axis(image: &impl IntoImageView, axis: Axis, scaled: u32, kept: u32, filter: Filter) -> RgbImage {
    let margin = scaled - kept;
    let skipped = if axis.reversed { margin.div_ceil(2) } else { margin / 2 };
    let in_source = |pixels: u32| f64::from(pixels) * f64::from(length(image, axis)) / f64::from(scaled);
    let start = in_source(skipped);
    // Rounding must not carry the window past the edge, which the resizer refuses.
    let mut extent = in_source(kept);
    while start + extent > f64::from(length(image, axis)) {
        extent = extent.next_down();
    }

    let options = ResizeOptions::new().resize_alg(filter.algorithm());
    let (mut out, options) = if axis.vertical {
        (RgbImage::new(image.width(), kept), options.crop(0.0, start, image.width().into(), extent))
    } else {
        (RgbImage::new(kept, image.height()), options.crop(start, 0.0, extent, image.height().into()))
    };
    Resizer::new().resize(image, &mut out, &options).expect("the window lies inside the picture");
    out
}
