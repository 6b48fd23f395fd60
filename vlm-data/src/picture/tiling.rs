use image::RgbImage;

use super::decode::Picture;
use super::resize::resize_and_crop;
use super::{ImageProcessor, ImageSource, Pixels, Resize, Size};
use crate::Result;

/// How a model is shown a picture at more than its encoder's size: scaled, and cut into tiles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tiling {
    /// As Idefics3 and SmolVLM: the longer side is scaled to this length, and both are then stretched to whole tiles.
    LongestSide(u32),
    /// As InternVL: it is stretched to the grid whose shape is nearest its own.
    NearestShape {
        /// The fewest tiles in a grid.
        least: u32,
        /// The most.
        most: u32,
    },
}

/// A picture as a model sees it.
#[derive(Debug, Clone, PartialEq)]
pub struct Tiles {
    /// Its parts row by row, and last the whole of it.
    pub pixels: Vec<Pixels>,
    /// The rows and columns of its parts; zeros if there is only the whole.
    pub grid: [usize; 2],
}

impl From<Pixels> for Tiles {
    fn from(whole: Pixels) -> Self {
        Self { pixels: vec![whole], grid: [0; 2] }
    }
}

impl Tiling {
    /// Prepares a picture in tiles of the size that `processor` gives; or without `split`, whole, by way of the same scaling.
    ///
    /// # Errors
    ///
    /// As [`ImageProcessor::prepare`].
    pub fn prepare(self, processor: &ImageProcessor, source: &ImageSource, split: bool) -> Result<Tiles> {
        let scale = |picture: &Picture, size| resize_and_crop(picture, Resize::Exact(size), None, processor.filter());
        let cut = |canvas: &RgbImage, tile: Size, whole: Pixels| {
            let (rows, cols) = (canvas.height() / tile.height, canvas.width() / tile.width);
            if rows * cols == 1 {
                return Ok(whole.into());
            }
            let part = |index| {
                let (left, top) = (index % cols * tile.width, index / cols * tile.height);
                processor
                    .prepare(&image::imageops::crop_imm(canvas, left, top, tile.width, tile.height).to_image().into())
            };
            let pixels = (0..rows * cols).map(part).chain([Ok(whole)]).collect::<Result<_>>()?;
            Ok(Tiles { pixels, grid: [rows as usize, cols as usize] })
        };

        let (picture, tile) = (source.open()?, processor.size().filter(|_| split));
        match self {
            Self::LongestSide(side) => {
                let first = with_longer_side(picture.upright_size(), side, |shorter| shorter.next_multiple_of(2));
                let scaled = ImageSource::from(scale(&picture, first));
                let scaled = scaled.open()?;
                let Some(tile @ Size { width: side, .. }) = tile else {
                    return Ok(processor.scale(&scaled, false).into());
                };
                let longer = first.width.max(first.height).next_multiple_of(side);
                let canvas =
                    scale(&scaled, with_longer_side(first, longer, |shorter| shorter.max(1).next_multiple_of(side)));
                cut(&canvas, tile, processor.prepare(&canvas.clone().into())?)
            }
            Self::NearestShape { least, most } => {
                let whole = processor.scale(&picture, false);
                let Some(tile) = tile else { return Ok(whole.into()) };
                cut(&scale(&picture, nearest_canvas(picture.upright_size(), tile, least..=most)), tile, whole)
            }
        }
    }
}

/// The shorter side keeps the proportions, rounded down and then by `round`. The arithmetic is transformers', to the last bit.
fn with_longer_side(Size { width, height }: Size, longer: u32, round: impl Fn(u32) -> u32) -> Size {
    let aspect = f64::from(width) / f64::from(height);
    if width >= height {
        Size { width: longer, height: round((f64::from(longer) / aspect) as u32).max(1) }
    } else {
        Size { width: round((f64::from(longer) * aspect) as u32).max(1), height: longer }
    }
}

/// Of grids that are equally near, a larger one is taken if the picture has over half its pixels.
fn nearest_canvas(picture: Size, tile: Size, counts: std::ops::RangeInclusive<u32>) -> Size {
    let area = |size: Size| f64::from(size.width) * f64::from(size.height);
    let (aspect, mut best) = (f64::from(picture.width) / f64::from(picture.height), (f64::INFINITY, tile));
    for count in counts {
        for (cols, rows) in (1..=count).filter(|&cols| count.is_multiple_of(cols)).map(|cols| (cols, count / cols)) {
            let distance = (aspect - f64::from(cols) / f64::from(rows)).abs();
            let canvas = Size { width: cols * tile.width, height: rows * tile.height };
            if distance < best.0 || distance == best.0 && 2.0 * area(picture) > area(canvas) {
                best = (distance, canvas);
            }
        }
    }
    best.1
}
