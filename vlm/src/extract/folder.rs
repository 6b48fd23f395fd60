use std::path::{Path, PathBuf};

use vlm_data::dataset::{StoredRegions, check_regions_path, write_regions};
use vlm_data::files::{folder_of, write_atomically};
use vlm_data::picture::{Size, find_images};
use vlm_data::video::find_videos;

use super::{Detector, WindowExtractor};
use crate::{Error, Result};

/// Which of a picture's regions are kept and drawn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Selecting<'a> {
    /// The most that are kept, the likeliest first: 36 by default.
    pub most: usize,
    /// Only those above this score are named in the tags and drawn: 0.5 by default.
    pub threshold: f32,
    /// A folder that gets a drawing of each picture, under the picture's own name with `.svg` added.
    pub drawings: Option<&'a Path>,
}

impl Default for Selecting<'_> {
    fn default() -> Self {
        Self { most: 36, threshold: 0.5, drawings: None }
    }
}

/// A folder, whose features go into one file that a recipe or `vlm eval` reads as `features`.
#[derive(Debug, Clone)]
pub struct Extraction {
    root: PathBuf,
}

impl Extraction {
    /// For a folder and all below it, or for one file.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Checks that it exists and that `out` can be written, which is worth doing before a model is loaded.
    ///
    /// # Errors
    ///
    /// If not, or if `out` is an existing file of another kind.
    pub fn check(&self, out: &Path) -> Result<()> {
        self.root.metadata().map_err(vlm_data::Error::reading(&self.root))?;
        Ok(check_regions_path(out)?)
    }

    /// Stores each picture's regions in `out`, whole or not at all, and counts the pictures. `hear` gets each one's name, or why it is skipped.
    ///
    /// # Errors
    ///
    /// If no picture can be read, the detector fails, or a file cannot be written.
    pub fn store_regions(
        &self,
        detector: &Detector,
        selecting: Selecting,
        out: impl AsRef<Path>,
        hear: impl FnMut(vlm_data::Result<&str>),
    ) -> Result<usize> {
        vlm_core::Error::check_range("most", selecting.most, 1..=100)?;
        vlm_core::Error::check_range("threshold", selecting.threshold, 0.0..=1.0)?;
        let detector = detector.clone().with_threshold(0.0);
        self.store(find_images([&self.root]), &detector.extractor()?, out.as_ref(), hear, |path, name| {
            let mut found = detector.detect(path)?.best(selecting.most);
            if found.objects.is_empty() {
                return Err(vlm_data::Error::content(path, "has no region; leave it out").into());
            }
            let (regions, scores) = (found.regions(), Some(found.class_scores()));
            found.objects.retain(|object| object.score > selecting.threshold);
            if let Some(file) = selecting.drawings.map(|folder| folder.join(format!("{name}.svg"))) {
                let drawing = found.draw(&path.into())?;
                let made = std::fs::create_dir_all(folder_of(&file)).map_err(vlm_data::Error::writing(&file));
                // Not the picture's fault, so it ends the run.
                made.and_then(|()| write_atomically(&file, |it| it.write_all(drawing.as_bytes())))
                    .map_err(|it| Error::Argument(it.to_string()))?;
            }
            Ok(StoredRegions { name, size: found.size, regions, scores, tags: found.tags() })
        })
    }

    /// The same for the windows of each video, or folder of frames.
    ///
    /// # Errors
    ///
    /// As [`store_regions`](Self::store_regions).
    pub fn store_windows(
        &self,
        extractor: &WindowExtractor,
        out: impl AsRef<Path>,
        hear: impl FnMut(vlm_data::Result<&str>),
    ) -> Result<usize> {
        let mut videos = if self.root.is_file() { Vec::new() } else { find_videos(&self.root)? };
        // It is then one video itself, or one video's frames.
        videos.extend(videos.is_empty().then(|| self.root.clone()));
        self.store(videos.into_iter().map(Ok), extractor.extractor(), out.as_ref(), hear, |path, name| {
            let (regions, seconds) = extractor.extract(path)?;
            let size = Size { width: (seconds * 1e3).ceil() as u32, height: 1 };
            Ok(StoredRegions { name, size, regions, scores: None, tags: String::new() })
        })
    }

    fn store(
        &self,
        files: impl Iterator<Item = vlm_data::Result<PathBuf>>,
        extractor: &str,
        out: &Path,
        mut hear: impl FnMut(vlm_data::Result<&str>),
        extract: impl Fn(&Path, String) -> Result<StoredRegions>,
    ) -> Result<usize> {
        self.check(out)?;
        let outcomes = files.map(|path| path.map_err(Error::from).and_then(|path| extract(&path, self.name(&path)?)));
        let readable = outcomes.filter_map(|outcome| match outcome {
            Err(Error::Data(unreadable)) => {
                hear(Err(unreadable));
                None
            }
            outcome => Some(outcome.inspect(|it| hear(Ok(&it.name)))),
        });
        write_regions(out, extractor, readable)
    }

    fn name(&self, path: &Path) -> vlm_data::Result<String> {
        let below = path.strip_prefix(&self.root).ok().filter(|it| !it.as_os_str().is_empty());
        let name = below
            .or(path.file_name().map(Path::new))
            .and_then(Path::to_str)
            .filter(|it| !it.contains(char::is_control));
        let name =
            name.ok_or_else(|| vlm_data::Error::content(path, "has a name that is not one line of text; rename it"))?;
        Ok(name.replace(std::path::MAIN_SEPARATOR, "/"))
    }
}
