//! Region features as bottom-up attention's TSV files have them: a line for each picture, with arrays in Base64.
//!
//! Those that are written here have a first line that names their extractor, and a last column of tags.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use vlm_core::ClassScores;

use super::{file_name, key};
use crate::dataset::{Example, Seen};
use crate::files::Staged;
use crate::picture::{Size, is_hidden};
use crate::{Error, Regions, Result};

/// Ten times a line of 100 regions with their class scores.
const MOST_LINE_BYTES: u64 = 32 << 20;

/// What begins the first line of a file that is written here, and the version that follows it.
const HEADER: (&str, u32) = ("#vlm-regions ", 1);
/// The extractor of a file that names none.
pub const BOTTOM_UP: &str = "bottom-up attention";

/// One line of a file of region features.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredRegions {
    /// The picture's path, from the folder that annotations will name it from.
    pub name: String,
    /// Its size.
    pub size: Size,
    /// At least one.
    pub regions: Regions,
    /// Their class distributions, if the extractor has classes.
    pub scores: Option<ClassScores>,
    /// Their names.
    pub tags: String,
}

/// Writes such a file as `pictures` come, whole or not at all. No name may have a control character.
///
/// # Errors
///
/// If one of `pictures` is an error, there is none, or the file cannot be written.
pub fn write_regions<E: From<Error>>(
    path: &Path,
    extractor: &str,
    pictures: impl Iterator<Item = Result<StoredRegions, E>>,
) -> Result<usize, E> {
    let encoded =
        |values: &[f32]| BASE64_STANDARD.encode(values.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>());
    let (mut count, mut failure) = (0, None);
    let staged = Staged::new(path, |file| {
        writeln!(file, "{}{}\t{extractor}", HEADER.0, HEADER.1)?;
        pictures.map_while(|it| it.map_err(|error| failure = Some(error)).ok()).try_for_each(|it| {
            let (Size { width, height }, Regions { features, boxes, .. }) = (it.size, it.regions);
            let sides = [width as f32, height as f32].into_iter().cycle();
            let corners: Vec<_> = boxes.as_flattened().iter().zip(sides).map(|(edge, side)| edge * side).collect();
            let arrays = [corners, features, it.scores.map_or(Vec::new(), |it| it.0.concat())].map(|it| encoded(&it));
            let tags = it.tags.replace(char::is_control, " ");
            count += 1;
            writeln!(file, "{}\t{width}\t{height}\t{}\t{}\t{tags}", it.name, boxes.len(), arrays.join("\t"))
        })
    })?;
    match failure {
        Some(error) => Err(error),
        None if count == 0 => {
            Err(Error::content(path, "would be empty, since nothing could be read; give other files").into())
        }
        None => Ok(staged.commit().map(|()| count)?),
    }
}

/// Such a file is tens of gigabytes, so only each line's place is kept.
pub(super) struct Features {
    path: PathBuf,
    files: Vec<PathBuf>,
    /// Each picture's file, and its offset there.
    places: HashMap<String, (usize, u64)>,
    /// The names by their keys. `None` stands for a key that several share.
    names: HashMap<String, Option<String>>,
    extractor: Arc<str>,
}

impl Features {
    /// `path` is a file, or a folder of the parts that the larger sets come in, such as `train.tsv.0`.
    pub fn open(path: &Path) -> Result<Self> {
        let mut files = vec![path.to_owned()];
        if let Ok(entries) = path.read_dir() {
            let is_part = |file: &PathBuf| !is_hidden(file) && file_name(&file.to_string_lossy()).contains(".tsv");
            files = entries.flatten().map(|entry| entry.path()).filter(is_part).collect();
            files.sort();
        }
        let (mut places, mut extractors) = (HashMap::new(), Vec::new());
        for (number, path) in files.iter().enumerate() {
            let mut header = None;
            let mut scan = || {
                let (mut file, mut id, mut offset) =
                    (BufReader::with_capacity(1 << 20, File::open(path)?), Vec::new(), 0);
                while file.by_ref().take(1024).read_until(b'\t', &mut id)? > 0 {
                    let (name, mut rest) = (String::from_utf8_lossy(&id), String::new());
                    let name = name.trim_start_matches('\u{feff}').trim();
                    let length = if let Some(version) = name.strip_prefix(HEADER.0) {
                        let length = file.by_ref().take(1024).read_line(&mut rest)?;
                        header = Some(version.to_owned());
                        extractors.push(rest.trim().to_owned());
                        length
                    } else {
                        places.insert(name.to_owned(), (number, offset));
                        file.skip_until(b'\n')?
                    };
                    offset += (id.len() + length) as u64;
                    id.clear();
                }
                io::Result::Ok(())
            };
            scan().map_err(Error::reading(path))?;
            match header {
                Some(version) if version != HEADER.1.to_string() => return Err(Error::later_format(path, version)),
                Some(_) => {}
                None => extractors.push(BOTTOM_UP.into()),
            }
        }
        extractors.dedup();
        if let [first, second, ..] = &extractors[..] {
            return Err(Error::content(
                path,
                format!("has features of {first} and of {second}; keep those of one extractor"),
            ));
        }
        let mut names = HashMap::new();
        for name in places.keys() {
            names.entry(key(name).to_owned()).and_modify(|it| *it = None).or_insert(Some(name.clone()));
        }
        Ok(Self { path: path.into(), files, places, names, extractor: extractors.concat().into() })
    }

    /// Gives `example` the regions of the picture that it names.
    pub fn complete(&self, mut example: Example) -> Result<Example> {
        let fault = |problem: &str| {
            Error::content(
                &self.path,
                format!("{problem} for {:?}; give the features of this split, whole", example.name),
            )
        };
        let own = example.name.replace('\\', "/");
        let (stored, shown) = match self.names.get(key(&own)).ok_or_else(|| fault("has no line"))? {
            Some(only) => (only.as_str(), key(&own)),
            None => (own.trim_start_matches("./"), own.trim_start_matches("./")),
        };
        let (file, offset) = *self.places.get(stored).ok_or_else(|| fault("has several lines"))?;
        let path = &self.files[file];
        let read = || {
            let (mut file, mut line) = (File::open(path)?, String::new());
            file.seek(SeekFrom::Start(offset))?;
            let mut file = BufReader::with_capacity(1 << 16, file.take(MOST_LINE_BYTES));
            while line.trim().is_empty() && file.read_line(&mut line)? > 0 {}
            io::Result::Ok(line)
        };
        let line = read().map_err(Error::reading(path))?;
        let columns: Vec<_> = line.trim_matches(['\r', '\n', ' ']).split('\t').collect();
        let (regions, scores) = parse(&columns).ok_or_else(|| fault("has a damaged line"))?;
        let tags = example.tags.take().or(columns.get(7).filter(|_| columns.len() == 8).map(|&tags| tags.into()));
        scores.into_iter().for_each(|scores| example.fields.insert(scores));
        Ok(Example {
            seen: Some(Seen::Regions(regions)),
            name: format!("{shown} of {}", self.path.display()),
            extractor: Some(self.extractor.clone()),
            tags,
            ..example
        })
    }
}

fn parse(columns: &[&str]) -> Option<(Regions, Option<ClassScores>)> {
    let (width, height, count, boxes, features, scores) = match *columns {
        [_, width, height, count, boxes, features]
        | [_, width, height, count, boxes, features, ""]
        | [_, width, height, count, boxes, features, "", _] => (width, height, count, boxes, features, None),
        // ViLBERT's, with class scores, and ours.
        [_, width, height, count, boxes, features, scores] | [_, width, height, count, boxes, features, scores, _] => {
            (width, height, count, boxes, features, Some(scores))
        }
        // LXMERT's, which has the height first.
        [_, height, width, _, _, _, _, count, boxes, features] => (width, height, count, boxes, features, None),
        _ => return None,
    };
    let (count, size) = (count.parse::<usize>().ok()?, [width.parse::<f32>().ok()?, height.parse().ok()?]);
    let rows =
        |text| floats(text).filter(|values| count > 0 && !values.is_empty() && values.len().is_multiple_of(count));
    let (corners, features) = (rows(boxes).filter(|it| it.len() == 4 * count)?, rows(features)?);
    let fractions = |corners: &[f32; 4]| std::array::from_fn(|at| (corners[at] / size[at % 2]).clamp(0.0, 1.0));
    let boxes: Vec<[f32; 4]> = corners.as_chunks().0.iter().map(fractions).collect();
    let scores =
        scores.map(|text| rows(text).map(|all| ClassScores(all.chunks(all.len() / count).map(Vec::from).collect())));
    let is_sound =
        boxes.iter().all(|[left, top, right, bottom]| left <= right && top <= bottom) && !matches!(scores, Some(None));
    is_sound.then(|| (Regions { width: features.len() / count, features, boxes }, scores.flatten()))
}

/// Python 3 writes bytes to a table as `b'…'`.
fn floats(text: &str) -> Option<Vec<f32>> {
    let bytes = BASE64_STANDARD.decode(text.strip_prefix("b'").unwrap_or(text).trim_end_matches('\'')).ok()?;
    let (values, []) = bytes.as_chunks() else { return None };
    values.iter().map(|&bytes| Some(f32::from_le_bytes(bytes)).filter(|value| value.is_finite())).collect()
}
