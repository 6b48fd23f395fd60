use std::io::Cursor;

use vlm::ImageSource;
use vlm::data::picture::{Filter, ImageProcessor, ImageProcessorConfig, MAX_SIDE, Resize, Size};
use vlm::image::codecs::jpeg::JpegEncoder;
use vlm::image::codecs::png::PngEncoder;
use vlm::image::codecs::webp::WebPEncoder;
use vlm::image::metadata::Orientation;
use vlm::image::{self, DynamicImage, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};

use crate::common::*;

/// Scales the shorter side to `side` and crops a square, leaving levels from 0 to 255.
fn cropping(side: u32) -> ImageProcessor {
    let (resize, crop) = (Resize::ShortestSide(side), Some(Size { width: side, height: side }));
    ImageProcessorConfig { resize, filter: Filter::Bicubic, crop, rescale: 1.0, mean: [0.0; 3], deviation: [1.0; 3] }
        .init()
        .unwrap()
}

fn levels<'a>(side: u32, source: impl Into<ImageSource<'a>>) -> Vec<f32> {
    cropping(side).prepare(&source.into()).unwrap().values().to_vec()
}

fn pattern(width: u32, height: u32) -> DynamicImage {
    RgbImage::from_fn(width, height, |x, y| Rgb([x as u8, (y * 5) as u8, (x * y) as u8])).into()
}

fn encoded(image: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn with_exif(image: &DynamicImage, mut encoder: impl ImageEncoder, prefix: &[u8], orientation: u8) {
    let tag = [b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", &[orientation][..], &[0; 6]];
    encoder.set_exif_metadata([prefix, &tag.concat()].concat()).unwrap();
    image.write_with_encoder(encoder).unwrap();
}

#[test]
fn clip_crops_a_wide_picture_and_normalises_it_as_its_config_says() {
    let model = load("clip");
    let pixels = model.pretrained().image_processor().unwrap().prepare(&picture("448x224.png").into()).unwrap();
    let pure_red = (1.0 - 0.481_454_66) / 0.268_629_54;
    let is_red = |x: usize, y: usize| (pixels.values()[y * 32 + x] - pure_red).abs() < 1e-5;
    let (across, down) = ((0..32).filter(|&x| is_red(x, 16)).count(), (0..32).filter(|&y| is_red(16, y)).count());
    assert!(across > 16 && across.abs_diff(down) <= 1, "the circle is {across} by {down}");
}

#[test]
fn an_odd_margin_is_rounded_down() {
    // Red is the column's number.
    let red = levels(224, pattern(227, 224));
    assert_eq!((red[0], red[223]), (1.0, 224.0));
}

#[test]
fn every_exif_orientation_comes_out_upright() {
    let stored = pattern(67, 40);
    for tag in 1..=8 {
        let [mut png, mut jpeg, mut webp] = [const { Vec::new() }; 3];
        with_exif(&stored, PngEncoder::new(&mut png), b"", tag);
        with_exif(&stored, JpegEncoder::new(&mut jpeg), b"", tag);
        with_exif(&stored, WebPEncoder::new_lossless(&mut webp), b"Exif\0\0", tag);
        for bytes in [png, jpeg, webp] {
            let mut upright = image::load_from_memory(&bytes).unwrap();
            upright.apply_orientation(Orientation::from_exif(tag).unwrap());
            // The scaled picture is 23 long, so its margin is odd.
            assert_eq!(levels(14, &bytes), levels(14, upright), "orientation {tag}");
        }
    }
}

#[test]
fn transparency_is_composited_on_white() {
    let shape = RgbaImage::from_fn(3, 3, |x, _| Rgba([0, 0, 0, [0, 255, 128][x as usize]]));
    let png = encoded(&shape.clone().into(), ImageFormat::Png);
    assert_eq!(levels(3, shape)[..3], [255.0, 0.0, 127.0]);
    assert_eq!(levels(3, png)[..3], [255.0, 0.0, 127.0]);
}

#[test]
fn tiny_and_thin_pictures_give_finite_vectors() {
    for model in ["clip", "siglip"].map(load) {
        for (width, height) in [(1, 1), (3, 3), (3, 1), (1, 3), (1, MAX_SIDE), (MAX_SIDE, 1), (7, 9001)] {
            assert!(model.embed_image(pattern(width, height)).unwrap().iter().all(|value| value.is_finite()));
        }
    }
    // Scaled whole, this one would take 300 GB.
    assert_eq!(levels(1024, pattern(1, MAX_SIDE)).len(), 3 * 1024 * 1024);
}

#[test]
fn pictures_past_a_limit_are_refused_before_decoding() {
    let model = load("clip");
    assert_mentions(model.embed_image(RgbImage::new(0, 4)), &["0×4"]);
    assert_mentions(model.embed_image(RgbImage::new(MAX_SIDE + 1, 1)), &["100001×1"]);
    assert_mentions(model.embed_image(&b"P6 20000 20000 255 "[..]), &["20000×20000", "512 MiB"]);
}

#[test]
fn a_cut_jpeg_is_refused_and_one_with_trailing_bytes_is_not() {
    let jpeg = encoded(&pattern(64, 64), ImageFormat::Jpeg);
    // A thumbnail's end marker must not pass for the picture's.
    let thumbnail = encoded(&pattern(4, 4), ImageFormat::Jpeg);
    let segment = [&[0xFF, 0xE5][..], &(thumbnail.len() as u16 + 2).to_be_bytes(), &thumbnail].concat();
    let jpeg = [&jpeg[..2], &segment, &jpeg[2..]].concat();
    for length in [20, segment.len() + 10, jpeg.len() - 300, jpeg.len() - 10] {
        assert_mentions(cropping(8).prepare(&jpeg[..length].into()), &["cut short"]);
    }
    assert_eq!(levels(8, [&jpeg[..], b"a phone's video"].concat()), levels(8, &jpeg));
}

#[test]
fn a_path_its_bytes_and_its_pixels_give_one_vector_in_every_lossless_format() {
    let (model, image, folder) = (load("siglip"), pattern(50, 40), tempfile::tempdir().unwrap());
    let vector = model.embed_image(&image).unwrap();
    for format in [ImageFormat::Png, ImageFormat::Bmp, ImageFormat::Tiff, ImageFormat::WebP, ImageFormat::Pnm] {
        let (bytes, misnamed) = (encoded(&image, format), folder.path().join("picture.jpg"));
        std::fs::write(&misnamed, &bytes).unwrap();
        assert_eq!(model.embed_image(bytes).unwrap(), vector);
        assert_eq!(model.embed_image(misnamed).unwrap(), vector);
    }
}
