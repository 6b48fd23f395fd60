use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vlm_core::Content;
use vlm_core::settings::Fault;

use super::{Source, readers};
use crate::Result;

/// The forms of data that are read as they come. `docs/data.md` in the repository describes each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// COCO's caption JSON.
    Coco,
    /// Karpathy's `dataset_*.json`.
    Karpathy,
    /// Flickr's token file.
    Flickr,
    /// CSV or TSV of path and caption.
    #[serde(alias = "csv", alias = "tsv")]
    Table,
    /// JSON Lines of a path with its caption, or with any task's label; or one array of such objects.
    #[serde(alias = "jsonl")]
    JsonLines,
    /// SBU's captions and addresses.
    Sbu,
    /// A folder of pictures with `.txt` files beside them.
    Sidecars,
    /// A folder for each class, whose name makes the caption.
    Classes,
    /// WebDataset's tar shards.
    #[serde(rename = "webdataset")]
    WebDataset,
    /// Visual Genome's region descriptions.
    VisualGenome,
    /// VQA's questions, with their annotations as `answers`.
    Vqa,
    /// GQA's questions.
    Gqa,
    /// NLVR2's sentences about two pictures.
    Nlvr2,
    /// LLaVA's conversations.
    Llava,
    /// The captions of MSR-VTT, VATEX, ActivityNet or YouCook2.
    VideoCaptions,
    /// A folder of pictures alone.
    Pictures,
    /// Texts alone, one a line.
    Texts,
}

/// A data set on disk.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SourceConfig {
    /// Its form.
    pub format: Format,
    /// Its annotation file, or its folder.
    pub path: PathBuf,
    /// The folder of its pictures or videos, if that is not the annotation file's.
    #[serde(alias = "images", alias = "videos")]
    pub pictures: Option<PathBuf>,
    /// A file of `vlm regions` or of bottom-up attention, or a folder of them, whose region features stand for the pictures.
    pub features: Option<PathBuf>,
    /// COCO's instances, which give the pictures their boxes and tags.
    pub boxes: Option<PathBuf>,
    /// VQA's annotations.
    pub answers: Option<PathBuf>,
    /// A folder of SubRip or WebVTT files, named as the videos are.
    pub subtitles: Option<PathBuf>,
    /// A file that lists the pictures or videos to keep, one a line.
    pub list: Option<PathBuf>,
    /// The splits to keep, such as `train` and `restval`, where the annotations name them.
    pub splits: Option<Vec<String>>,
    /// The names of the path's column or key, and the caption's, where they are not usual ones.
    pub columns: Option<[String; 2]>,
    /// Makes a class's caption, with `{}` for its name.
    pub prompt: Option<String>,
    /// See [`Source::with_weight`].
    pub weight: Option<f32>,
}

impl SourceConfig {
    /// With nothing else set.
    pub fn new(format: Format, path: impl Into<PathBuf>) -> Self {
        let (pictures, features, boxes, answers, subtitles, list, splits, columns, prompt, weight) = Default::default();
        Self {
            format,
            path: path.into(),
            pictures,
            features,
            boxes,
            answers,
            subtitles,
            list,
            splits,
            columns,
            prompt,
            weight,
        }
    }

    /// Takes its relative paths to start from `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        let others = [
            &mut self.pictures,
            &mut self.features,
            &mut self.boxes,
            &mut self.answers,
            &mut self.subtitles,
            &mut self.list,
        ];
        others.into_iter().flatten().chain([&mut self.path]).for_each(|path| *path = folder.join(&path));
    }

    /// Checks that each setting means something for the format, without reading anything.
    ///
    /// # Errors
    ///
    /// If one does not, or a needed one is missing.
    pub fn check(&self) -> Result<(), Fault> {
        use Format::*;

        let format = self.format;
        let is_listed = !matches!(format, Sidecars | Classes | WebDataset | Pictures | Texts);
        let has_whole_pictures = is_listed && !matches!(format, VisualGenome | VideoCaptions);
        let settings = [
            ("pictures", self.pictures.is_some(), is_listed),
            ("features", self.features.is_some(), has_whole_pictures || format == VideoCaptions),
            ("boxes", self.boxes.is_some(), has_whole_pictures),
            ("answers", self.answers.is_some(), format == Vqa),
            ("subtitles", self.subtitles.is_some(), format == VideoCaptions),
            ("list", self.list.is_some(), is_listed),
            ("splits", self.splits.is_some(), matches!(format, Karpathy | VideoCaptions)),
            ("columns", self.columns.is_some(), matches!(format, Table | JsonLines)),
            ("prompt", self.prompt.is_some(), format == Classes),
        ];
        if let Some((key, ..)) = settings.into_iter().find(|&(_, is_set, applies)| is_set && !applies) {
            return Err(Fault::at(key, "means nothing for this `format`; leave it out"));
        }
        match format {
            Vqa if self.answers.is_none() => Err(Fault::at("format", "needs `answers`; name VQA's annotations")),
            // All of them at once would train on the test set.
            Karpathy if self.splits.is_none() => {
                Err(Fault::at("format", r#"needs `splits`, such as ["train", "restval"]"#))
            }
            _ if self.prompt.as_ref().is_some_and(|prompt| !prompt.contains("{}")) => {
                Err(Fault::at("prompt", "has no place for the class; mark it with {}"))
            }
            _ => Ok(()),
        }
    }

    /// Reads its annotations. Pictures, features and shards are read as they are needed.
    ///
    /// # Errors
    ///
    /// As [`check`](Self::check), and if a file is unreadable or not in the format, or there is no example.
    pub fn open(&self) -> Result<Source> {
        self.check().map_err(|fault| crate::Error::content(&self.path, fault.to_string()))?;
        let content = match self.format {
            Format::Pictures => Content::Pictures,
            Format::Texts => Content::Texts,
            _ => Content::Pairs,
        };
        Ok(readers::open(self)?.with_content(content).with_weight(self.weight.unwrap_or(1.0)))
    }
}
