use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use vlm_core::ClassScores;

use super::HEADER;
use crate::files::{Staged, check_writable};
use crate::picture::Size;
use crate::{Error, Regions, Result};

/// One line of a file of region features.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredRegions {
    /// The picture's path, from the folder that annotations will name it from.
    pub name: String,
    /// Its size. For a video, the width is its length in milliseconds, and the height is 1.
    pub size: Size,
    /// At least one.
    pub regions: Regions,
    /// Their class distributions; `None` for a video's windows.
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
    check_regions_path(path)?;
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

/// Checks that such a file can be written as `path`, and would replace none of another kind.
///
/// # Errors
///
/// If not.
pub fn check_regions_path(path: &Path) -> Result<()> {
    check_writable(path)?;
    let mut start = Vec::new();
    match File::open(path).and_then(|file| file.take(HEADER.0.len() as u64).read_to_end(&mut start)) {
        Ok(1..) if start != HEADER.0.as_bytes() => {
            Err(Error::content(path, "exists and is not one of `vlm regions`, so it is kept; choose another name"))
        }
        _ => Ok(()),
    }
}
