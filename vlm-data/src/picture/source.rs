use std::borrow::Cow;
use std::fs::File;
use std::io::{BufReader, Cursor};
use std::path::{Path, PathBuf};

use image::{DynamicImage, RgbImage};

use super::decode::Picture;
use super::resize::resize_and_crop;
use super::{Filter, Resize, Size};
use crate::{Error, Result};

/// A picture in any of the forms that a caller may hold.
///
/// Strings and paths convert to [`File`](Self::File), byte slices and vectors to
/// [`Encoded`](Self::Encoded), and the `image` crate's pictures to [`Decoded`](Self::Decoded).
#[derive(Debug, Clone)]
pub enum ImageSource<'a> {
    /// A file. Its format is found from its content.
    File(Cow<'a, Path>),
    /// The bytes of such a file.
    Encoded(Cow<'a, [u8]>),
    /// Pixels, which are taken to be upright.
    Decoded(Cow<'a, DynamicImage>),
}

impl ImageSource<'_> {
    /// The picture upright and on white, with its longer side cut to at most `side`.
    ///
    /// # Errors
    ///
    /// If it cannot be read.
    pub fn thumbnail(&self, side: u32) -> Result<RgbImage> {
        let picture = self.open()?;
        let Size { width, height } = picture.upright_size();
        let longer = width.max(height);
        let [width, height] = [width, height]
            .map(|length| (u64::from(length) * u64::from(side.min(longer)) / u64::from(longer)).max(1) as u32);
        Ok(resize_and_crop(&picture, Resize::Exact(Size { width, height }), None, Filter::Bilinear))
    }

    /// What lies within `[left, top, right, bottom]`, in pixels of the upright picture.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or nothing of it lies there.
    pub fn part(&self, corners: [f32; 4]) -> Result<ImageSource<'static>> {
        let whole = self.thumbnail(u32::MAX)?;
        let [left, top, right, bottom] =
            std::array::from_fn(|at| (corners[at].round() as u32).min([whole.width(), whole.height()][at % 2]));
        if right <= left || bottom <= top {
            return Err(Error::Input("the box holds nothing of the picture; correct it".into()));
        }
        Ok(image::imageops::crop_imm(&whole, left, top, right - left, bottom - top).to_image().into())
    }

    pub(super) fn open(&self) -> Result<Picture<'_>> {
        match self {
            Self::File(path) => {
                if !path.metadata().map_err(Error::reading(path))?.is_file() {
                    return Err(Error::content(path, "is not a regular file; give a picture that is saved on disk"));
                }
                let file = File::open(path).map_err(Error::reading(path))?;
                Picture::decode(BufReader::new(file)).map_err(|problem| Error::content(path, problem))
            }
            Self::Encoded(bytes) => Picture::decode(Cursor::new(bytes))
                .map_err(|problem| Error::Input(format!("a picture of {} bytes {problem}", bytes.len()))),
            Self::Decoded(image) => {
                Picture::upright(image).map_err(|problem| Error::Input(format!("a picture {problem}")))
            }
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$value:ident| $variant:ident($cow:expr)),* $(,)?) => {$(
        impl<'a> From<$from> for ImageSource<'a> {
            fn from($value: $from) -> Self {
                Self::$variant($cow)
            }
        }
    )*};
}

conversions! {
    &'a Path => |path| File(path.into()),
    &'a PathBuf => |path| File(path.into()),
    PathBuf => |path| File(path.into()),
    &'a str => |path| File(Path::new(path).into()),
    &'a &'a str => |path| File(Path::new(path).into()),
    &'a String => |path| File(Path::new(path).into()),
    String => |path| File(PathBuf::from(path).into()),
    &'a [u8] => |bytes| Encoded(bytes.into()),
    &'a Vec<u8> => |bytes| Encoded(bytes.into()),
    Vec<u8> => |bytes| Encoded(bytes.into()),
    &'a DynamicImage => |image| Decoded(Cow::Borrowed(image)),
    DynamicImage => |image| Decoded(Cow::Owned(image)),
    RgbImage => |image| Decoded(Cow::Owned(image.into())),
    image::RgbaImage => |image| Decoded(Cow::Owned(image.into())),
}
