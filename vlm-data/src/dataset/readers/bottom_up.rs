//! Region features as bottom-up attention's TSV files have them: a line for each picture, with arrays in Base64.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use vlm_core::ClassScores;

use super::{file_name, key};
use crate::dataset::{Example, Seen};
use crate::picture::is_hidden;
use crate::{Error, Regions, Result};

/// Ten times a line of 100 regions with their class scores.
const MOST_LINE_BYTES: u64 = 32 << 20;

/// Such a file is tens of gigabytes, so only each line's place is kept.
pub(super) struct Features {
    path: PathBuf,
    files: Vec<PathBuf>,
    /// Each picture's file, and its offset there.
    places: HashMap<String, (usize, u64)>,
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
        let mut places = HashMap::new();
        for (number, path) in files.iter().enumerate() {
            let mut scan = || {
                let (mut file, mut id, mut offset) =
                    (BufReader::with_capacity(1 << 20, File::open(path)?), Vec::new(), 0);
                while file.by_ref().take(1024).read_until(b'\t', &mut id)? > 0 {
                    let name = String::from_utf8_lossy(&id);
                    places.insert(key(name.trim_start_matches('\u{feff}').trim()).to_owned(), (number, offset));
                    offset += (id.len() + file.skip_until(b'\n')?) as u64;
                    id.clear();
                }
                io::Result::Ok(())
            };
            scan().map_err(Error::reading(path))?;
        }
        Ok(Self { path: path.into(), files, places })
    }

    /// Gives `example` the regions of the picture with this `key`.
    pub fn complete(&self, key: &str, mut example: Example) -> Result<Example> {
        let fault = |problem: &str| {
            Error::content(
                &self.path,
                format!("{problem} for {:?}; give the features of this split, whole", example.name),
            )
        };
        let (file, offset) = *self.places.get(key).ok_or_else(|| fault("has no line"))?;
        let path = &self.files[file];
        let read = || {
            let (mut file, mut line) = (File::open(path)?, String::new());
            file.seek(SeekFrom::Start(offset))?;
            let mut file = BufReader::with_capacity(1 << 16, file.take(MOST_LINE_BYTES));
            while line.trim().is_empty() && file.read_line(&mut line)? > 0 {}
            io::Result::Ok(line)
        };
        let (regions, scores) =
            parse(read().map_err(Error::reading(path))?.trim()).ok_or_else(|| fault("has a damaged line"))?;
        scores.into_iter().for_each(|scores| example.fields.insert(scores));
        Ok(Example {
            seen: Some(Seen::Regions(regions)),
            name: format!("{} of {}", key, self.path.display()),
            ..example
        })
    }
}

fn parse(line: &str) -> Option<(Regions, Option<ClassScores>)> {
    let (width, height, count, boxes, features, scores) = match line.split('\t').collect::<Vec<_>>()[..] {
        [_, width, height, count, boxes, features] => (width, height, count, boxes, features, None),
        // ViLBERT's, with class scores.
        [_, width, height, count, boxes, features, scores] => (width, height, count, boxes, features, Some(scores)),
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
