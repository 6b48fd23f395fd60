use std::path::{Path, PathBuf};

use crate::picture::{find_images_to_depth, is_hidden};
use crate::{Error, Result};

/// A folder that holds one class.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassFolder {
    /// The folder's name, with underscores as spaces.
    pub name: String,
    /// The folder.
    pub path: PathBuf,
}

impl ClassFolder {
    /// The class's name that `folder_name` stands for.
    pub fn name_for(folder_name: &str) -> String {
        folder_name.replace('_', " ").split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// Lists the folders in `root` as classes, in sorted order. Hidden ones and `__MACOSX` are passed over.
///
/// `report` hears of each picture that lies beside them, and so has no class.
///
/// # Errors
///
/// If `root` cannot be read or has no folder, or a name is blank or stands for the same class as another.
pub fn class_folders(root: &Path, mut report: impl FnMut(Error)) -> Result<Vec<ClassFolder>> {
    let entries = root.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(Error::reading(root))?;
    paths.sort();
    let mut classes = Vec::<ClassFolder>::new();
    for path in paths.into_iter().filter(|path| path.is_dir() && !is_hidden(path)) {
        let name = ClassFolder::name_for(&path.file_name().unwrap_or_default().to_string_lossy());
        if name.is_empty() {
            return Err(Error::content(&path, "gives its class no name; rename it"));
        }
        if let Some(twin) = classes.iter().find(|class| class.name == name) {
            let problem = format!("names the same class as {}; merge them, or rename one", twin.path.display());
            return Err(Error::content(&path, problem));
        }
        classes.push(ClassFolder { name, path });
    }
    if classes.is_empty() {
        return Err(Error::content(root, "holds no folder; put each class's pictures in a folder named after it"));
    }
    for loose in find_images_to_depth(root, 1) {
        report(
            loose.map_or_else(
                |error| error,
                |path| Error::content(&path, "has no class; move it into a class's folder"),
            ),
        );
    }
    Ok(classes)
}
