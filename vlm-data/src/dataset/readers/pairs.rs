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

/// Line by line, the captions go with the addresses in `…_urls.txt`.
pub(super) fn sbu(path: &Path) -> Result<Vec<Row>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(start) = name.strip_suffix("captions.txt") else {
        return Err(Error::content(path, "is not SBU's `…_captions.txt`; name that file"));
    };
    let beside = path.with_file_name(format!("{start}urls.txt"));
    let texts = [read_text(&beside)?, read_text(path)?];
    let [addresses, captions] = texts.each_ref().map(|text| text.trim_end().lines());
    if addresses.clone().count() != captions.clone().count() {
        return Err(Error::content(
            path,
            format!("has other than a line for each of {}; get both afresh", beside.display()),
        ));
    }
    Ok(addresses.zip(captions).map(|(address, caption)| Row::caption(address.trim(), caption)).collect())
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
