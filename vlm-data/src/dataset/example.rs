use std::any::Any;
use std::ops::Range;
use std::path::PathBuf;

use vlm_core::Fields;

use crate::picture::ImageSource;
use crate::video::Video;
use crate::{Error, Regions, Result};

/// One item of a data set, before any model's preprocessing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Example {
    /// What is seen; `None` for a text alone.
    pub seen: Option<Seen>,
    /// What is said; `None` for a picture alone.
    pub words: Option<Words>,
    /// What is spoken in a clip.
    pub subtitles: Option<String>,
    /// Words for the objects in it.
    pub tags: Option<String>,
    /// The type of its question, by which accuracy is broken down.
    pub kind: Option<String>,
    /// What errors call it. Examples of one name show the same thing, so their texts are never taken for negatives.
    pub name: String,
    /// Anything else that an objective reads.
    pub fields: Fields,
}

/// What an [`Example`] shows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Seen {
    /// A picture.
    Picture(ImageSource<'static>),
    /// A picture with boxes on it: `[left, top, right, bottom]`, as fractions.
    Boxed(ImageSource<'static>, Vec<[f32; 4]>),
    /// The part of a picture within `[left, top, right, bottom]`, in pixels.
    Part(ImageSource<'static>, [f32; 4]),
    /// What a detector found in a picture.
    Regions(Regions),
    /// A video file or a folder of frames, between these seconds if not all of it.
    Video(PathBuf, Option<Range<f64>>),
}

/// What an [`Example`] says.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Words {
    /// A description.
    Caption(String),
    /// A question, and its accepted answers with their scores from 0 to 1, the best first.
    Question(String, Vec<(String, f32)>),
    /// Questions, each with its reply.
    Dialogue(Vec<[String; 2]>),
}

impl Example {
    /// A picture and its caption.
    pub fn new(name: impl Into<String>, picture: impl Into<ImageSource<'static>>, caption: impl Into<String>) -> Self {
        Self::of(name, Some(Seen::Picture(picture.into())), Some(Words::Caption(caption.into())))
    }

    /// Any other kind.
    pub fn of(name: impl Into<String>, seen: Option<Seen>, words: Option<Words>) -> Self {
        Self { seen, words, subtitles: None, tags: None, kind: None, name: name.into(), fields: Fields::default() }
    }

    /// Adds a field of any type, which objectives read with [`Batch::field`](vlm_core::Batch::field).
    #[must_use]
    pub fn with(mut self, field: impl Any + Send + Sync) -> Self {
        self.fields.insert(field);
        self
    }

    /// What `prepare` makes of its picture, or of so many `frames` of its video.
    ///
    /// # Errors
    ///
    /// If it shows no picture, or that cannot be read.
    pub fn pictures<T: Clone>(
        &self,
        frames: usize,
        mut prepare: impl FnMut(&ImageSource) -> Result<T>,
    ) -> Result<Vec<T>> {
        let pictures = match &self.seen {
            Some(Seen::Picture(picture) | Seen::Boxed(picture, _)) => prepare(picture).map(|it| vec![it]),
            Some(Seen::Part(picture, part)) => picture.part(*part).and_then(|it| prepare(&it)).map(|it| vec![it]),
            Some(Seen::Video(path, None)) => Video::open(path)?.sample(frames, |frame| prepare(&frame.picture)),
            Some(Seen::Video(path, Some(span))) => {
                Video::open(path)?.sample_within(span, frames, |frame| prepare(&frame.picture))
            }
            Some(Seen::Regions(_)) => {
                return Err(self.fault("has region features, and the model reads pictures; leave out `features`"));
            }
            None => return Err(self.fault("has no picture; give it one, or use it as a text alone")),
        };
        // A picture in memory does not know its name.
        pictures.map_err(|error| if let Error::Input(problem) = error { self.fault(problem) } else { error })
    }

    /// An error that names it.
    pub fn fault(&self, problem: impl std::fmt::Display) -> Error {
        Error::Input(format!("{}: {problem}", self.name))
    }
}
