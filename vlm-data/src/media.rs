//! Pictures and videos together.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::picture::{find_files, is_hidden, looks_like_a_picture};
use crate::video::looks_like_a_video;

/// A file to look at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Media {
    /// A picture, or an animation's first frame.
    Picture(PathBuf),
    /// A file with a video's extension.
    Video(PathBuf),
}

impl Media {
    /// What the file at `path` is taken for.
    pub fn of(path: PathBuf) -> Self {
        if looks_like_a_video(&path) && !looks_like_a_picture(&path) { Self::Video(path) } else { Self::Picture(path) }
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        let (Self::Picture(path) | Self::Video(path)) = self;
        path
    }
}

/// As [`find_images`](crate::picture::find_images), with video files too.
pub fn find_media<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> impl Iterator<Item = Result<Media>> {
    let files = paths.into_iter().flat_map(|root| find_files(root, usize::MAX, looks_like_a_video));
    files.map(|found| found.map(Media::of))
}

/// Whether a search of `root` would reach `path`: it lies there, and not in a hidden folder.
pub fn is_reached(path: &Path, root: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|rest| !rest.ancestors().any(is_hidden))
}
