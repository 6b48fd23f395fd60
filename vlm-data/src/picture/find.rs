use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use image::ImageFormat;
use walkdir::{DirEntry, WalkDir};

use super::decode::format_of;
use crate::{Error, Result};

/// Includes formats that are not decoded, so that such pictures are reported and not passed over.
const EXTENSIONS: &[&str] = &[
    "apng", "arw", "avif", "bmp", "cr2", "cr3", "dng", "gif", "heic", "heif", "jfif", "jp2", "jpe", "jpeg", "jpg",
    "jxl", "nef", "orf", "pam", "pbm", "pgm", "png", "pnm", "ppm", "raf", "rw2", "tif", "tiff", "webp",
];

/// Lists the pictures among `paths`, lazily.
///
/// A file is listed whatever its name. A folder is searched recursively, in sorted order, for files
/// with a picture's extension or content. Links are followed; hidden entries and `__MACOSX` are not.
/// A path that cannot be read gives an error, and the search goes on.
pub fn find_images<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> impl Iterator<Item = Result<PathBuf>> {
    paths.into_iter().flat_map(|root| find_images_to_depth(root, usize::MAX))
}

pub(crate) fn find_images_to_depth(root: impl AsRef<Path>, depth: usize) -> impl Iterator<Item = Result<PathBuf>> {
    find_files(root, depth, |_| false)
}

/// Pictures, and the files that are `also` wanted.
pub(crate) fn find_files(
    root: impl AsRef<Path>,
    depth: usize,
    also: fn(&Path) -> bool,
) -> impl Iterator<Item = Result<PathBuf>> {
    let walk = WalkDir::new(&root).max_depth(depth).follow_links(true).sort_by_file_name().into_iter();
    walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())).filter_map(move |entry| match entry {
        Ok(entry) => is_wanted(&entry, also).then(|| Ok(entry.into_path())),
        Err(error) => {
            let path = error.path().unwrap_or(root.as_ref()).to_owned();
            let is_reported = error.depth() == 0 || !is_hidden(&path);
            let cause = error.into_io_error().unwrap_or_else(|| io::Error::other("it links to a folder above it"));
            is_reported.then_some(Err(Error::Read { path, cause }))
        }
    })
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX")
}

fn is_wanted(entry: &DirEntry, also: fn(&Path) -> bool) -> bool {
    if entry.depth() == 0 {
        return !entry.path().is_dir();
    }
    entry.file_type().is_file() && (also(entry.path()) || is_picture(entry.path()))
}

/// Whether `path` is a file with a picture's extension or content.
pub fn looks_like_a_picture(path: &Path) -> bool {
    path.is_file() && is_picture(path)
}

fn is_picture(file: &Path) -> bool {
    has_picture_extension(file) || starts_like_a_picture(file)
}

pub(crate) fn has_picture_extension(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// BMP and PNM are left out: their two-letter signatures also begin ordinary texts.
fn starts_like_a_picture(path: &Path) -> bool {
    use ImageFormat::{Gif, Jpeg, Png, Tiff, WebP};
    let mut start = [0; 16];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && matches!(format_of(&start), Some(Gif | Jpeg | Png | Tiff | WebP))
}
