use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::picture::{find_images_to_depth, is_hidden};
use crate::{Error, Result};

const EXTENSIONS: &[&str] =
    &["3gp", "avi", "flv", "gif", "m2ts", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "ogv", "ts", "webm", "wmv"];

/// The videos under `root`, in sorted order: files with a video's extension, and folders that hold frames and no such file.
///
/// # Errors
///
/// If `root` cannot be read.
pub fn find_videos(root: &Path) -> Result<Vec<PathBuf>> {
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut videos = Vec::new();
    while let Some(entry) = walk.next() {
        let (depth, path) = match entry {
            Ok(entry) => (entry.depth(), entry.into_path()),
            // A broken link is named when it is opened.
            Err(error) if error.depth() > 0 => {
                videos.extend(error.path().filter(|path| is_video_file(path)).map(Path::to_owned));
                continue;
            }
            Err(error) => return Err(Error::reading(root)(io::Error::from(error))),
        };
        if depth == 0 {
            continue;
        }
        if !path.is_dir() {
            videos.extend(is_video_file(&path).then_some(path));
        } else if is_hidden(&path) || holds_frames(&path) {
            walk.skip_current_dir();
            videos.extend((!is_hidden(&path)).then_some(path));
        }
    }
    Ok(videos)
}

/// Whether `path` has a video's extension.
pub(crate) fn looks_like_a_video(path: &Path) -> bool {
    let is = |known: &&str| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(known));
    // TypeScript has these extensions too, and never a NUL.
    let is_binary = || {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).is_ok() && start.contains(&0)
    };
    EXTENSIONS.iter().any(is) && (!["ts", "mts"].iter().any(is) || path.is_file() && is_binary())
}

fn is_video_file(path: &Path) -> bool {
    !is_hidden(path) && looks_like_a_video(path)
}

fn holds_frames(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    find_images_to_depth(folder, 1).flatten().next().is_some()
        && !entries.any(|path| is_video_file(&path) || path.is_dir() && !is_hidden(&path))
}
