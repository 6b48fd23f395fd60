//! The captioned pictures of COCO, Flickr, Karpathy's splits, SBU and Visual Genome.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::listed::Within;
use super::{Id, Row};
use crate::files::{read_json, read_text};
use crate::{Error, Result, read_captions};

pub(super) fn captions(path: &Path) -> Result<Vec<Row>> {
    let pictures = read_captions(path, None)?;
    Ok(pictures.iter().flat_map(|it| it.captions.iter().map(|caption| Row::caption(&it.file, caption))).collect())
}

pub(super) fn karpathy(path: &Path, splits: &[String]) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    #[serde(expecting = "Karpathy's object with `images`")]
    struct File {
        images: Vec<Picture>,
    }
    #[derive(Deserialize)]
    struct Picture {
        filepath: Option<String>,
        filename: String,
        split: String,
        sentences: Vec<Sentence>,
    }
    #[derive(Deserialize)]
    struct Sentence {
        raw: String,
    }

    let File { images } = read_json(path)?;
    check_splits(path, splits, images.iter().map(|it| it.split.as_str()))?;
    let rows = images.iter().filter(|it| splits.contains(&it.split)).flat_map(|it| {
        let name = it.filepath.iter().fold(it.filename.clone(), |name, folder| format!("{folder}/{name}"));
        it.sentences.iter().map(move |sentence| Row::caption(&name, &sentence.raw))
    });
    Ok(rows.collect())
}

pub(super) fn check_splits<'a>(path: &Path, wanted: &[String], present: impl Iterator<Item = &'a str>) -> Result<()> {
    let present: BTreeSet<_> = present.collect();
    wanted
        .iter()
        .find(|split| !present.contains(split.as_str()))
        .map_or(Ok(()), |split| Err(Error::content(path, format!("has no split {split:?}; choose among {present:?}"))))
}

/// The captions go in order with the addresses: in two arrays of one JSON file, or in `…_captions.txt` and `…_urls.txt`.
pub(super) fn sbu(path: &Path) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    #[serde(expecting = "SBU's object with `image_urls` and `captions`")]
    struct Lists {
        image_urls: Vec<String>,
        captions: Vec<String>,
    }

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let lines = |path: &Path| read_text(path).map(|text| text.trim_end().lines().map(Into::into).collect());
    let Lists { image_urls, captions } = match name.strip_suffix("captions.txt") {
        Some(start) => {
            Lists { image_urls: lines(&path.with_file_name(format!("{start}urls.txt")))?, captions: lines(path)? }
        }
        None => read_json(path)?,
    };
    if image_urls.len() != captions.len() {
        let problem = format!("has {} captions for {} addresses; get both afresh", captions.len(), image_urls.len());
        return Err(Error::content(path, problem));
    }
    Ok(image_urls.iter().zip(&captions).map(|(address, caption)| Row::caption(address.trim(), caption)).collect())
}

pub(super) fn visual_genome(path: &Path) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    #[serde(expecting = "Visual Genome's object with `regions`")]
    struct Picture {
        regions: Vec<Region>,
    }
    #[derive(Deserialize)]
    struct Region {
        image_id: Id,
        phrase: String,
        x: f32,
        y: f32,
        width: f32,
        height: f32,
    }

    let regions = read_json::<Vec<Picture>>(path)?.into_iter().flat_map(|picture| picture.regions);
    let row = |Region { image_id, phrase, x, y, width, height }| Row {
        within: Within::Pixels([x, y, x + width, y + height]),
        ..Row::caption(image_id, &phrase)
    };
    Ok(regions.map(row).collect())
}
