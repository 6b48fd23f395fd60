//! Region features as bottom-up attention's TSV files have them: a line for each picture, with arrays in Base64.
//!
//! Those that are written here have a first line that names their extractor, and a last column of tags.

mod write;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use vlm_core::ClassScores;
pub use write::{StoredRegions, check_regions_path, write_regions};

use super::{file_name, key};
use crate::dataset::{Example, FrameMoments, Seen};
use crate::picture::is_hidden;
use crate::{Error, Regions, Result};

/// Ten times a line of 100 regions with their class scores.
const MOST_LINE_BYTES: u64 = 32 << 20;

/// What begins the first line of a file that is written here, and the version that follows it.
const HEADER: (&str, u32) = ("#vlm-regions ", 1);
/// The extractor of a file that names none.
pub const BOTTOM_UP: &str = "bottom-up attention";

/// Such a file is tens of gigabytes, so only each line's place is kept.
pub(super) struct Features {
    path: PathBuf,
    files: Vec<PathBuf>,
    /// Each picture's file, and its offset there.
    places: HashMap<String, (usize, u64)>,
    /// The names by their keys.
    names: HashMap<String, Vec<String>>,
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
        let mut names = HashMap::<_, Vec<_>>::new();
        for name in places.keys() {
            names.entry(key(name).to_owned()).or_default().push(name.clone());
        }
        Ok(Self { path: path.into(), files, places, names, extractor: extractors.concat().into() })
    }

    /// Gives `example` the regions of the picture that it names, or the windows of its video, within `span` if not all.
    pub fn complete(&self, example: Example, span: Option<&Range<f64>>) -> Result<Example> {
        let fault = |problem: &str| {
            Error::content(
                &self.path,
                format!("{problem} for {:?}; give the features of this split, whole", example.name),
            )
        };
        let own = example.name.replace('\\', "/");
        let namesakes = self.names.get(key(&own)).map_or(&[][..], Vec::as_slice);
        let fitting: Vec<_> = namesakes.iter().filter(|stored| share_folders(stored, &own)).collect();
        let stored = match (fitting.iter().find(|&&stored| *stored == own), &fitting[..]) {
            (Some(stored), _) | (None, [stored]) => stored.as_str(),
            (None, []) => return Err(fault("has no line")),
            _ => return Err(Error::content(&self.path, format!("has several lines for {own:?}; name its folder too"))),
        };
        let (shown, (file, offset)) = (if namesakes.len() == 1 { key(&own) } else { stored }, self.places[stored]);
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
        let (mut regions, scores) = parse(&columns).ok_or_else(|| fault("has a damaged line"))?;
        let tags = example.tags.clone().or(columns.get(7).filter(|_| columns.len() == 8).map(|&tags| tags.into()));
        let mut fields = example.fields.clone();
        scores.into_iter().for_each(|scores| fields.insert(scores));
        let mut name = format!("{shown} of {}", self.path.display());
        if let [_, milliseconds, _, _, _, _, "", _] = columns[..] {
            let seconds = milliseconds.parse().unwrap_or(0.0) / 1e3;
            let moments = keep_windows(&mut regions, seconds, span.unwrap_or(&(0.0..seconds)));
            if moments.is_empty() {
                return Err(fault("has no window within the times"));
            }
            fields.insert(FrameMoments(moments));
            name.extend(span.map(|span| format!(" from {} to {} s", span.start, span.end)));
        } else if span.is_some() {
            return Err(fault("has no times"));
        }
        Ok(Example {
            seen: Some(Seen::Regions(regions)),
            name,
            extractor: Some(self.extractor.clone()),
            tags,
            fields,
            ..example
        })
    }
}

/// Whether two paths of one file's name can be the same file's, as seen from different folders.
fn share_folders(first: &str, second: &str) -> bool {
    let folders = |path| str::rsplit(path, '/').skip(1).filter(|&name| name != ".");
    folders(first).zip(folders(second)).all(|(first, second)| first == second)
}

/// Keeps the windows that overlap `span` in a video of so many `seconds`, with their boxes as fractions of that, and gives their middles.
fn keep_windows(windows: &mut Regions, seconds: f64, span: &Range<f64>) -> Vec<f64> {
    let (features, boxes) = (std::mem::take(&mut windows.features), std::mem::take(&mut windows.boxes));
    let (span, mut middles) = (span.start..span.end.min(seconds), Vec::new());
    for (feature, [left, top, right, bottom]) in features.chunks(windows.width).zip(boxes) {
        let [start, end] = [left, right].map(|edge| (f64::from(edge) * seconds).min(span.end).max(span.start));
        // Less would be an edge's rounding.
        if end - start > 1e-3 {
            let [left, right] = [start, end].map(|edge| ((edge - span.start) / (span.end - span.start)) as f32);
            windows.boxes.push([left, top, right, bottom]);
            windows.features.extend(feature);
            middles.push(start.midpoint(end));
        }
    }
    middles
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
