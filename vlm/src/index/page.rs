//! Results as one HTML page, with no script and nothing fetched. `maud` escapes every name and query.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rayon::prelude::*;
use vlm_data::files::{check_replaceable, write_atomically};
use vlm_data::video::Video;

use super::Hit;
use crate::{ImageSource, Result};

const THUMBNAIL_SIDE: u32 = 320;

/// A page of thumbnails and scores, for one search or several.
#[derive(Debug, Default)]
pub struct Page {
    sections: Vec<Markup>,
}

impl Page {
    /// Adds a search's hits under a title, and the picture that was searched by, if any. A hit whose file cannot be read has no thumbnail.
    pub fn add(&mut self, title: &str, example: Option<&Path>, hits: &[Hit]) {
        let figures: Vec<_> = hits.par_iter().map(figure).collect();
        self.sections.push(html! {
            h2 { (title) }
            @if let Some(example) = example { p.example { (thumbnail(example, None)) } }
            @if hits.is_empty() { p { "Nothing was found." } }
            ol { @for figure in figures { li { (figure) } } }
        });
    }

    /// Checks that a page can be saved as `path`.
    ///
    /// # Errors
    ///
    /// If its folder is not writable, or it exists and its name does not end in `.html`.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        Ok(check_replaceable(path.as_ref(), &["html", "htm"])?)
    }

    /// Writes it whole or not at all.
    ///
    /// # Errors
    ///
    /// As [`check_destination`](Self::check_destination), and if a write fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_destination(&path)?;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'";
                    title { "vlm search" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body { @for section in &self.sections { section { (section) } } }
            }
        };
        Ok(write_atomically(path.as_ref(), |out| out.write_all(page.0.as_bytes()))?)
    }
}

fn figure(Hit { item, score, time, .. }: &Hit) -> Markup {
    let (path, whole) = (item.id.to_path(), item.id.to_string());
    let name = if path.is_absolute() { whole.rsplit(std::path::is_separator).next().unwrap_or(&whole) } else { &whole };
    html! {
        figure title=(whole) {
            // An id of the caller's own names no file, whatever the working folder holds.
            @if path.is_absolute() { (thumbnail(&path, *time)) }
            figcaption {
                b { (format!("{score:.3}")) } " " bdi { (name) }
                @if let Some(time) = time { (format!(" at {}:{:02}", *time as u64 / 60, *time as u64 % 60)) }
            }
        }
    }
}

fn thumbnail(path: &Path, time: Option<f64>) -> Markup {
    let encode = || {
        let picture =
            time.map_or_else(|| Ok(ImageSource::from(path)), |time| Ok(Video::open(path)?.frame_at(time)?.picture));
        let (small, mut jpeg) = (picture.and_then(|picture| picture.thumbnail(THUMBNAIL_SIDE)).ok()?, Vec::new());
        JpegEncoder::new_with_quality(&mut jpeg, 80).encode_image(&small).ok().map(|()| BASE64_STANDARD.encode(jpeg))
    };
    match encode() {
        Some(jpeg) => html! { img alt="" src={ "data:image/jpeg;base64," (jpeg) }; },
        None => html! { span.absent { "cannot be read" } },
    }
}
