use std::borrow::Cow;
use std::io::{self, BufRead, Seek};

use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage};
use memmap2::MmapMut;

use super::budget::Reservation;
use super::{Size, jpeg};

/// The most memory that one decoded picture may take: 179 megapixels in 8-bit colour.
pub const MAX_DECODED_BYTES: u64 = 512 << 20;

/// The longest side of a picture, in pixels.
pub const MAX_SIDE: u32 = 100_000;

const FORMATS: &str = "JPEG, PNG, WebP, GIF, TIFF, BMP or PNM";

/// Opaque pixels as they were stored, and the turn that makes them upright.
pub(super) struct Picture<'a> {
    /// Red, green and blue, row by row.
    pub pixels: Box<dyn AsRef<[u8]> + 'a>,
    pub size: (u32, u32),
    pub orientation: Orientation,
    _memory: Option<Reservation>,
}

/// Errors are phrases that follow the picture's name.
impl<'a> Picture<'a> {
    pub fn decode(mut bytes: impl BufRead + Seek) -> Result<Self, String> {
        let format = match bytes.fill_buf().map_err(|cause| explain(cause.into()))? {
            [] => return Err("is empty; get a complete copy".into()),
            start => {
                format_of(start).ok_or_else(|| format!("is not in a format that is read; convert it to {FORMATS}"))?
            }
        };
        if format == ImageFormat::Jpeg && !jpeg::is_complete(&mut bytes).map_err(|cause| explain(cause.into()))? {
            return Err("is a JPEG that has been cut short; get a complete copy".into());
        }

        let mut decoder = ImageReader::with_format(bytes, format).into_decoder().map_err(explain)?;
        check_size(decoder.dimensions())?;
        if decoder.total_bytes() > MAX_DECODED_BYTES {
            let (width, height) = decoder.dimensions();
            return Err(format!(
                "is {width}×{height}, over the limit of {} MiB when decoded; shrink it",
                MAX_DECODED_BYTES >> 20
            ));
        }
        let (size, orientation) = (decoder.dimensions(), orientation(&mut decoder));
        // A progressive JPEG's coefficients, or a conversion to opaque RGB, take about six more bytes a pixel.
        let memory = Reservation::new(decoder.total_bytes() + 6 * u64::from(size.0) * u64::from(size.1));
        let pixels: Box<dyn AsRef<[u8]>> = if decoder.color_type() == ColorType::Rgb8 {
            let mut pixels = canvas(decoder.total_bytes() as usize).map_err(|cause| explain(cause.into()))?;
            decoder.read_image(&mut pixels).map_err(explain)?;
            Box::new(pixels)
        } else {
            Box::new(on_white(&DynamicImage::from_decoder(decoder).map_err(explain)?).into_raw())
        };
        Ok(Self { pixels, size, orientation, _memory: Some(memory) })
    }

    pub fn is_sideways(&self) -> bool {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};

        matches!(self.orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
    }

    pub fn upright_size(&self) -> Size {
        let (width, height) = self.size;
        if self.is_sideways() { Size { width: height, height: width } } else { Size { width, height } }
    }

    pub fn upright(image: &'a DynamicImage) -> Result<Self, String> {
        let size = (image.width(), image.height());
        check_size(size)?;
        let pixels: Box<dyn AsRef<[u8]>> = match image.as_rgb8() {
            Some(opaque) => Box::new(opaque.as_raw()),
            None => Box::new(on_white(image).into_raw()),
        };
        Ok(Self { pixels, size, orientation: Orientation::NoTransforms, _memory: None })
    }
}

/// Asks for huge pages, since faulting a large photo's memory in small ones adds a third to its decoding.
fn canvas(bytes: usize) -> io::Result<MmapMut> {
    let canvas = MmapMut::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    canvas.advise(memmap2::Advice::HugePage).ok();
    Ok(canvas)
}

/// The format that a file begins like, if it is one that is decoded.
pub(super) fn format_of(start: &[u8]) -> Option<ImageFormat> {
    // `image` decodes BigTIFF, but does not know its signature.
    let big_tiff = (start.starts_with(b"II+\0") || start.starts_with(b"MM\0+")).then_some(ImageFormat::Tiff);
    image::guess_format(start).ok().filter(ImageFormat::reading_enabled).or(big_tiff)
}

fn check_size((width, height): (u32, u32)) -> Result<(), String> {
    if [width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)) {
        return Ok(());
    }
    Err(format!("is {width}×{height}; resize it so that each side has 1 to {MAX_SIDE} pixels"))
}

fn explain(error: ImageError) -> String {
    let remedy = match error {
        ImageError::Unsupported(_) => "save it again as a plain JPEG or PNG",
        ImageError::Limits(_) => "shrink it",
        _ => "check that it is a whole picture file",
    };
    format!("cannot be decoded ({}); {remedy}", error.to_string().trim())
}

/// Damaged metadata is no reason to refuse good pixels.
fn orientation(decoder: &mut impl ImageDecoder) -> Orientation {
    // Some WebP writers keep JPEG's prefix, which hides the tag from the decoder.
    let exif = decoder.exif_metadata().ok().flatten();
    exif.and_then(|exif| Orientation::from_exif_chunk(exif.strip_prefix(b"Exif\0\0")?))
        .or_else(|| decoder.orientation().ok())
        .unwrap_or(Orientation::NoTransforms)
}

/// Dropping alpha would show whatever colour the transparent pixels happen to hold, often black.
fn on_white(image: &DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.to_rgb8();
    }
    let rgba = image.as_rgba8().map_or_else(|| Cow::Owned(image.to_rgba8()), Cow::Borrowed);
    let mut opaque = RgbImage::new(image.width(), image.height());
    for (out, pixel) in opaque.pixels_mut().zip(rgba.pixels()) {
        let [red, green, blue, alpha] = pixel.0.map(u16::from);
        *out = Rgb([red, green, blue].map(|level| ((level * alpha + 255 * (255 - alpha) + 127) / 255) as u8));
    }
    opaque
}
