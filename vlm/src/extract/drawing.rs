use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use maud::html;

use super::Detections;
use crate::{Error, ImageSource, Result};

const LONGEST_SIDE: u32 = 1024;
const COLOURS: [&str; 6] = ["#e69f00", "#56b4e9", "#00c08b", "#f0e442", "#ff6f3c", "#f58fc8"];

impl Detections {
    /// The `picture` that they were found in, with each box and its name, as one SVG file.
    ///
    /// # Errors
    ///
    /// If the picture cannot be read.
    pub fn draw(&self, picture: &ImageSource) -> Result<String> {
        let (small, mut jpeg) = (picture.thumbnail(LONGEST_SIDE)?, Vec::new());
        JpegEncoder::new_with_quality(&mut jpeg, 85)
            .encode_image(&small)
            .map_err(|cause| Error::Run(cause.to_string()))?;
        let ((width, height), scale) = (small.dimensions(), small.width() as f32 / self.size.width as f32);
        let drawing = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) font-family="sans-serif" font-size="13" {
                image width=(width) height=(height) href={ "data:image/jpeg;base64," (BASE64_STANDARD.encode(jpeg)) } {}
                // The likeliest last, and so on top.
                @for object in self.objects.iter().rev() {
                    @let ([left, top, right, bottom], colour) = (object.corners.map(|edge| (edge * scale).round()), COLOURS[object.class % COLOURS.len()]);
                    rect x=(left) y=(top) width=(right - left) height=(bottom - top) fill="none" stroke=(colour) stroke-width="2" {}
                    text x=(left.max(0.0) + 3.0) y=(top.max(0.0) + 14.0) fill=(colour) stroke="black" stroke-width="3" paint-order="stroke" {
                        (object.label.replace(char::is_control, " ")) (format!(" {:.2}", object.score))
                    }
                }
            }
        };
        Ok(drawing.into_string())
    }
}
