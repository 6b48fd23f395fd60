//! Each format's reader gives [`Row`]s, and one [`Listed`] data set finds what they show.

mod bottom_up;
mod coco;
mod folders;
mod json_lines;
mod labelled;
mod listed;
mod pairs;
mod questions;
mod subtitles;
mod table;
mod videos;
mod webdataset;

use std::fmt;

pub use bottom_up::{BOTTOM_UP, StoredRegions, check_regions_path, write_regions};
pub(super) use listed::RegionsOf;
use listed::{Listed, Row};
use serde::Deserialize;

use super::{Format, Source, SourceConfig};
use crate::Result;

pub(super) fn open(config: &SourceConfig) -> Result<Source> {
    let path = &config.path;
    let rows = match config.format {
        Format::WebDataset => return webdataset::open(path),
        Format::Sidecars | Format::Classes | Format::Pictures | Format::Texts => return folders::open(config),
        Format::Coco | Format::Flickr => pairs::captions(path)?,
        Format::Karpathy => pairs::karpathy(path, config.splits.as_deref().unwrap_or_default())?,
        Format::Sbu => pairs::sbu(path)?,
        Format::VisualGenome => pairs::visual_genome(path)?,
        Format::Table => table::read(path, config.columns.as_ref())?,
        Format::JsonLines => json_lines::read(path, config.columns.as_ref())?,
        Format::Vqa => questions::vqa(path, config.answers.as_deref().unwrap_or(path))?,
        Format::Gqa => questions::gqa(path)?,
        Format::Nlvr2 => questions::nlvr2(path)?,
        Format::Llava => questions::llava(path)?,
        Format::VideoCaptions => videos::read(path, config.splits.as_deref())?,
    };
    Ok(Source::new(path.display().to_string(), Listed::new(rows, config)?))
}

/// An id, which files give as a number or as a text.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(untagged, expecting = "an id is neither a whole number nor a text")]
enum Id {
    Number(u64),
    Text(String),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// One text, or several.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a caption is neither a text nor a list of texts")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

impl From<Texts> for Vec<String> {
    fn from(texts: Texts) -> Self {
        match texts {
            Texts::One(text) => vec![text],
            Texts::Many(texts) => texts,
        }
    }
}

fn is_address(name: &str) -> bool {
    name.contains("://")
}

/// The last part of a path or an address, without a query.
fn file_name(name: &str) -> &str {
    let name = if is_address(name) { name.split(['?', '#']).next().unwrap_or(name) } else { name };
    name.rsplit(['/', '\\']).next().unwrap_or(name)
}

/// What a picture is known by across a data set's files: `42` for `42`, `000000000042.jpg` and `val2014/COCO_val2014_000000000042.jpg`.
fn key(name: &str) -> &str {
    let name = file_name(name);
    let is_extension = |text: &str| text.len() <= 4 && text.contains(|it: char| it.is_ascii_alphabetic());
    let stem = name.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(name, |(stem, _)| stem);
    let stem = if stem.starts_with("COCO_") { stem.rsplit('_').next().unwrap_or(stem) } else { stem };
    if stem.bytes().all(|it| it.is_ascii_digit()) { stem.trim_start_matches('0') } else { stem }
}
