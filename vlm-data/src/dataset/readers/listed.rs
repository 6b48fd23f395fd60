use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::bottom_up::Features;
use super::coco::{self, Objects};
use super::{file_name, is_address, key, subtitles};
use crate::dataset::{Dataset, Example, Format, Seen, SourceConfig, Words};
use crate::files::{folder_of, read_lines};
use crate::picture::find_images;
use crate::video::find_videos;
use crate::{Error, Result};

const RENAMED: &str = "read downloads that have names of their own as `webdataset` or `sidecars`";

/// One line of an annotation file.
pub(super) struct Row {
    /// Its picture or video: a path, an address or an id.
    pub name: String,
    /// Or what is wrong with the line.
    pub words: Result<Words, String>,
    pub within: Within,
    pub kind: Option<String>,
    pub extras: Option<Box<Extras>>,
}

/// What few rows have.
#[derive(Default, PartialEq)]
pub(super) struct Extras {
    /// The names of further pictures.
    pub views: Vec<String>,
    pub choices: Vec<String>,
    pub group: Option<String>,
    pub boxes: Option<Vec<[f32; 4]>>,
    pub tags: Option<String>,
    pub subtitles: Option<String>,
    /// Whether the name is a video's, and so may be a folder's.
    pub is_video: bool,
}

/// A field of an example that has region features: the picture that they are of.
pub(crate) struct RegionsOf(pub PathBuf);

/// The part of a picture or a video that is meant.
pub(super) enum Within {
    Whole,
    Pixels([f32; 4]),
    Seconds(Range<f64>),
}

impl Row {
    pub fn new(name: impl ToString, words: Words) -> Self {
        Self { name: name.to_string(), words: Ok(words), within: Within::Whole, kind: None, extras: None }
    }

    pub fn caption(name: impl ToString, caption: &str) -> Self {
        Self::new(name, Words::Caption(caption.trim().into()))
    }

    pub fn question(name: impl ToString, text: String, answers: Vec<(String, f32)>, kind: Option<String>) -> Self {
        Self { kind, ..Self::new(name, Words::Question(text, answers)) }
    }

    pub fn bad(problem: String) -> Self {
        Self { name: String::new(), words: Err(problem), within: Within::Whole, kind: None, extras: None }
    }
}

/// A download is found by its address's last part, which must then be no other's.
fn refuse_namesakes(rows: &mut [Row]) {
    let (mut addresses, mut shared) = (HashMap::new(), HashSet::new());
    for address in rows.iter().map(|row| &row.name).filter(|name| is_address(name)) {
        if *addresses.entry(file_name(address)).or_insert(address) != address {
            shared.insert(file_name(address).to_owned());
        }
    }
    for row in rows.iter_mut().filter(|row| is_address(&row.name) && shared.contains(file_name(&row.name))) {
        row.words = Err(format!("has {:?}, whose file's name other addresses have too; {RENAMED}", row.name));
    }
}

/// The rows of an annotation file, with all that lies beside it.
pub(super) struct Listed {
    rows: Vec<Row>,
    config: SourceConfig,
    folder: PathBuf,
    /// The folder's files by their keys, for names that are not paths. `None` stands for a key that several share.
    by_key: OnceLock<HashMap<String, Option<PathBuf>>>,
    features: Option<Features>,
    objects: Option<HashMap<String, Objects>>,
}

impl Listed {
    pub fn new(mut rows: Vec<Row>, config: &SourceConfig) -> Result<Self> {
        if let Some(list) = &config.list {
            let names = read_lines(list)?;
            let listed: HashSet<_> = names.iter().map(|name| key(name.trim())).collect();
            rows.retain(|row| row.words.is_err() || listed.contains(key(&row.name)));
        }
        refuse_namesakes(&mut rows);
        if rows.iter().all(|row| row.words.is_err()) {
            let problem = rows.pop().and_then(|row| row.words.err());
            return Err(Error::content(
                &config.path,
                problem.unwrap_or("has no example; check the file, and any `list` or `splits`".into()),
            ));
        }
        let folder = config.pictures.as_deref().unwrap_or(folder_of(&config.path));
        let folder = folder.read_dir().and_then(|_| folder.canonicalize()).map_err(Error::reading(folder))?;
        config.subtitles.iter().try_for_each(|it| it.read_dir().map(drop).map_err(Error::reading(it)))?;
        Ok(Self {
            rows,
            folder,
            by_key: OnceLock::new(),
            features: config.features.as_deref().map(Features::open).transpose()?,
            objects: config.boxes.as_deref().map(coco::objects).transpose()?,
            config: config.clone(),
        })
    }

    fn has_videos(&self) -> bool {
        self.config.format == Format::VideoCaptions
    }

    /// A path is taken as it is. An id, or an address that has been downloaded, is looked for anywhere in the folder.
    fn find(&self, name: &str, is_video: bool) -> Result<PathBuf> {
        let direct = self.folder.join(if is_address(name) { file_name(name).into() } else { name.replace('\\', "/") });
        if direct.is_file() || is_video && direct.is_dir() && direct != self.folder {
            return Ok(direct);
        }
        let by_key = |key: &str| self.by_key.get_or_init(|| self.survey()).get(key);
        let found = match is_address(name) {
            // Downloaders number their files, so `123.jpg` is not `000123.jpg`.
            true => by_key(key(name))
                .filter(|path| path.as_ref().is_none_or(|path| path.file_name() == Some(file_name(name).as_ref()))),
            // ActivityNet puts this before YouTube's id, and downloads often lack it.
            false if file_name(name) == name => by_key(key(name)).or_else(|| by_key(key(name).strip_prefix("v_")?)),
            // Another folder's file of the same name is not what a path means.
            false => None,
        };
        let problem = match found {
            Some(Some(path)) => return Ok(path.clone()),
            Some(None) => format!("has several files for {name:?}; name the folder that has just one"),
            None if is_address(name) => format!("has no file for {name:?}; get it, or {RENAMED}"),
            None => format!("has no file for {name:?}; check `pictures`, or get the file"),
        };
        Err(Error::content(&self.folder, problem))
    }

    fn survey(&self) -> HashMap<String, Option<PathBuf>> {
        let mut paths: HashSet<_> = find_videos(&self.folder).unwrap_or_default().into_iter().collect();
        // A table may list video files as well as pictures.
        if !self.has_videos() {
            paths.retain(|path| path.is_file());
            paths.extend(find_images([&self.folder]).flatten());
        }
        let mut by_key = HashMap::new();
        for path in paths {
            by_key.entry(key(&path.to_string_lossy()).to_owned()).and_modify(|it| *it = None).or_insert(Some(path));
        }
        by_key
    }

    fn subtitles(&self, video: &Path, span: Option<&Range<f64>>) -> Result<Option<String>> {
        let folder = self.config.subtitles.as_deref();
        Ok(folder.map(|folder| subtitles::within(folder, video, span)).transpose()?.flatten())
    }
}

impl Dataset for Listed {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn get(&self, index: usize) -> Result<Example> {
        let (Row { name, words, within, kind, extras }, none) = (&self.rows[index], Extras::default());
        let words = Some(words.clone().map_err(|it| Error::content(&self.config.path, it))?);
        let Extras { views, choices, group, boxes, tags, subtitles, is_video } = extras.as_deref().unwrap_or(&none);
        let is_video = *is_video || self.has_videos();
        let shown = self.show(name, within, is_video)?;
        let seen = match (shown.seen, boxes) {
            (Some(Seen::Picture(picture) | Seen::Boxed(picture, _)), Some(boxes)) => {
                Some(Seen::Boxed(picture, boxes.clone()))
            }
            (seen, _) => seen,
        };
        Ok(Example {
            seen,
            words,
            views: views.iter().map(|name| self.show(name, &Within::Whole, is_video)).collect::<Result<_>>()?,
            choices: choices.clone(),
            kind: kind.clone(),
            group: group.clone(),
            tags: tags.clone().or(shown.tags),
            subtitles: subtitles.clone().or(shown.subtitles),
            ..shown
        })
    }
}

impl Listed {
    /// An example with no words.
    fn show(&self, name: &str, within: &Within, is_video: bool) -> Result<Example> {
        let mut example = Example::of(name, None, None);
        let objects = self.objects.as_ref().map(|all| {
            let lacks = || {
                Error::content(
                    self.config.boxes.as_ref().unwrap_or(&self.folder),
                    format!("lacks {name:?}; give this split's instances"),
                )
            };
            all.get(key(name)).ok_or_else(lacks)
        });
        let objects = objects.transpose()?;
        example.tags = objects.map(|objects| objects.tags.join(" "));
        if let Some(features) = &self.features {
            let picture = self.config.pictures.as_ref().and_then(|_| self.find(name, false).ok());
            let span = if let Within::Seconds(span) = within { Some(span) } else { None };
            return features.complete(picture.into_iter().map(RegionsOf).fold(example, Example::with), span);
        }

        let path = self.find(name, is_video)?;
        example.name = path.display().to_string();
        example.seen = Some(match (within, objects) {
            (Within::Pixels(part), _) => {
                example.name += &format!(" within {part:?}");
                Seen::Part(path.into(), *part)
            }
            (Within::Seconds(span), _) => {
                example.name += &format!(" from {} to {} s", span.start, span.end);
                example.subtitles = self.subtitles(&path, Some(span))?;
                Seen::Video(path, Some(span.clone()))
            }
            _ if is_video
                || crate::video::looks_like_a_video(&path) && !crate::picture::looks_like_a_picture(&path) =>
            {
                example.subtitles = self.subtitles(&path, None)?;
                Seen::Video(path, None)
            }
            (_, Some(objects)) => Seen::Boxed(path.into(), objects.boxes.clone()),
            _ => Seen::Picture(path.into()),
        });
        Ok(example)
    }
}
