use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::picture::{find_images_to_depth, is_hidden};
use crate::{Error, Result};

const EXTENSIONS: &[&str] =
    &["3gp", "avi", "flv", "gif", "m2ts", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "ogv", "ts", "webm", "wmv"];

/// The videos under `root`, in sorted order: files with a video's extension, and folders that hold frames and no such file.
pub(super) fn find_videos(root: &Path) -> Result<Vec<PathBuf>> {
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

fn is_video_file(path: &Path) -> bool {
    let is_known = |extension: &OsStr| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    !is_hidden(path) && path.extension().is_some_and(is_known)
}

fn holds_frames(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    find_images_to_depth(folder, 1).flatten().next().is_some()
        && !entries.any(|path| is_video_file(&path) || path.is_dir() && !is_hidden(&path))
}
