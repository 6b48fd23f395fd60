use image::{DynamicImage, RgbImage};

use super::decode::Picture;
use super::resize::resize_and_crop;
use super::{ImageProcessor, ImageSource, Pixels, Resize, Size};
use crate::Result;

/// How Idefics3 and SmolVLM show a picture at more than their encoder's size: enlarged or shrunk, and cut into squares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tiling {
    /// The length that a picture's longer side is first scaled to.
    pub longest_side: u32,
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
        let whole = |image: RgbImage| processor.prepare(&image.into());
        let scale = |picture: &Picture, size| resize_and_crop(picture, Resize::Exact(size), None, processor.filter());
        let picture = source.open()?;
        let first = with_longer_side(picture.upright_size(), self.longest_side, |shorter| shorter.next_multiple_of(2));
        let scaled = scale(&picture, first);
        let Some(Size { width: side, .. }) = processor.size().filter(|_| split) else {
            return whole(scaled).map(Into::into);
        };

        let size = with_longer_side(first, first.width.max(first.height).next_multiple_of(side), |shorter| {
            shorter.max(1).next_multiple_of(side)
        });
        let scaled = scale(&ImageSource::from(DynamicImage::from(scaled)).open()?, size);
        let (rows, cols) = (size.height / side, size.width / side);
        if rows * cols == 1 {
            return whole(scaled).map(Into::into);
        }
        let part = |index| {
            whole(image::imageops::crop_imm(&scaled, index % cols * side, index / cols * side, side, side).to_image())
        };
        let mut pixels = (0..rows * cols).map(part).collect::<Result<Vec<_>>>()?;
        pixels.push(whole(scaled)?);
        Ok(Tiles { pixels, grid: [rows as usize, cols as usize] })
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
