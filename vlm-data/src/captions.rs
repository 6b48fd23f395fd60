use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use serde::Deserialize;

use crate::files::{numbered_lines, parse_json, read_text};
use crate::{Error, Result};

/// A picture's file name, and what was written about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CaptionedImage {
    /// The name, relative to the data set's folder of pictures.
    pub file: String,
    /// The captions; there is at least one.
    pub captions: Vec<String>,
}

type Captions = BTreeMap<String, Vec<String>>;

/// Reads COCO's caption JSON or Flickr's token file, told apart by content, in order of file name.
///
/// `split` is a file that lists the pictures to keep, one a line, with or without their extensions.
///
/// # Errors
///
/// If a file cannot be read or is malformed, there is no caption, or the split lists a picture that has none.
pub fn read_captions(path: &Path, split: Option<&Path>) -> Result<Vec<CaptionedImage>> {
    let text = read_text(path)?;
    let mut captions =
        if text.trim_start().starts_with(['{', '[']) { coco(path, &text)? } else { flickr(path, &text)? };
    if captions.is_empty() {
        return Err(Error::content(path, "has no captions; give COCO's caption JSON or Flickr's token file"));
    }
    if let Some(split) = split {
        keep_listed(&mut captions, split)?;
    }
    Ok(captions.into_iter().map(|(file, captions)| CaptionedImage { file, captions }).collect())
}

/// Each line is `FILE#NUMBER`, white space, and the caption.
fn flickr(path: &Path, text: &str) -> Result<Captions> {
    let mut captions = Captions::new();
    for (number, line) in numbered_lines(text) {
        let parts = line.match_indices('#').find_map(|(at, _)| {
            let (index, caption) = line[at + 1..].split_once(char::is_whitespace)?;
            index.parse::<u32>().ok().map(|_| (line[..at].trim(), caption.trim()))
        });
        let Some((file, caption)) = parts.filter(|(file, caption)| !file.is_empty() && !caption.is_empty()) else {
            let problem = format!(
                "line {number} is not `FILE#NUMBER<tab>CAPTION`; give Flickr's token file or COCO's caption JSON"
            );
            return Err(Error::content(path, problem));
        };
        captions.entry(file.into()).or_default().push(caption.into());
    }
    Ok(captions)
}

fn coco(path: &Path, text: &str) -> Result<Captions> {
    #[derive(Deserialize)]
    #[serde(expecting = "COCO's object with `images` and `annotations`")]
    struct Coco {
        images: Vec<Image>,
        annotations: Vec<Annotation>,
    }
    #[derive(Deserialize)]
    struct Image {
        id: serde_json::Value,
        file_name: String,
    }
    #[derive(Deserialize)]
    struct Annotation {
        image_id: serde_json::Value,
        caption: Option<String>,
    }

    let coco: Coco = parse_json(path, text)?;
    let mut files = HashMap::new();
    for image in &coco.images {
        if files.insert(&image.id, &image.file_name).is_some_and(|other| *other != image.file_name) {
            return Err(Error::content(path, format!("two pictures have the id {}; give each its own", image.id)));
        }
    }
    let mut captions = Captions::new();
    for Annotation { image_id, caption } in &coco.annotations {
        let caption = caption.as_ref().ok_or_else(|| {
            Error::content(
                path,
                format!(
                    "an annotation of picture {image_id} has no `caption`; give COCO's captions, not its instances"
                ),
            )
        })?;
        let file = files.get(image_id).ok_or_else(|| {
            Error::content(path, format!("a caption has the image_id {image_id}, which `images` lacks; add that picture or remove the caption"))
        })?;
        captions.entry((*file).clone()).or_default().push(caption.trim().into());
    }
    Ok(captions)
}

fn keep_listed(captions: &mut Captions, split: &Path) -> Result<()> {
    fn stem(file: &str) -> &str {
        file.rsplit_once('.').map_or(file, |(stem, _)| stem)
    }

    let text = read_text(split)?;
    let known: HashSet<&str> = captions.keys().flat_map(|file| [file, stem(file)]).collect();
    let mut listed = HashSet::new();
    for (number, name) in numbered_lines(&text).map(|(number, line)| (number, line.trim())) {
        if !known.contains(name) {
            let problem =
                format!("line {number} names {name:?}, which has no caption; list one captioned picture a line");
            return Err(Error::content(split, problem));
        }
        listed.insert(name);
    }
    if listed.is_empty() {
        return Err(Error::content(split, "is empty; list one picture a line"));
    }
    captions.retain(|file, _| listed.contains(file.as_str()) || listed.contains(stem(file)));
    Ok(())
}
