use std::any::Any;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use vlm_core::Fields;

use crate::picture::ImageSource;
use crate::video::{Frame, Video};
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
    /// Further pictures: the second of two, or the others that are chosen among.
    pub views: Vec<Example>,
    /// The texts that are chosen among.
    pub choices: Vec<String>,
    /// Examples of one group count as consistent if all are answered rightly.
    pub group: Option<String>,
    /// What made its region features. A model that was trained on another's refuses them.
    pub extractor: Option<Arc<str>>,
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
    /// A text, which may be empty, and a label that is not one.
    Labelled(String, Label),
}

/// What is to be predicted, where that is not a text.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Label {
    /// One of the example's choices, or else of its pictures.
    Choice {
        /// Its place, from 0.
        right: usize,
        /// How well each would do, from 0 to 1; empty if that is not known.
        relevance: Vec<f32>,
    },
    /// A box: left, top, right and bottom, as fractions of the picture.
    Region([f32; 4]),
    /// A number.
    Number(f32),
    /// What happens when in a video.
    Steps(Vec<Step>),
}

/// A labelled stretch of a video.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Step {
    /// When it begins, in seconds after the video's first frame.
    pub start: f64,
    /// When it is over.
    pub end: f64,
    /// Its class.
    pub label: String,
}

impl Step {
    /// The class of a moment that lies in no step.
    pub const BACKGROUND: &str = "";

    /// Whether it goes on at `moment`.
    pub fn covers(&self, moment: f64) -> bool {
        (self.start..self.end).contains(&moment)
    }

    /// The class of the first of `steps` that covers `moment`.
    pub fn label_at(steps: &[Self], moment: f64) -> &str {
        steps.iter().find(|step| step.covers(moment)).map_or(Self::BACKGROUND, |step| &step.label)
    }
}

impl Example {
    /// A picture and its caption.
    pub fn new(name: impl Into<String>, picture: impl Into<ImageSource<'static>>, caption: impl Into<String>) -> Self {
        Self::of(name, Some(Seen::Picture(picture.into())), Some(Words::Caption(caption.into())))
    }

    /// Any other kind.
    pub fn of(name: impl Into<String>, seen: Option<Seen>, words: Option<Words>) -> Self {
        let (subtitles, tags, kind, views, choices, group, extractor, fields) = Default::default();
        Self { seen, words, subtitles, tags, kind, views, choices, group, extractor, name: name.into(), fields }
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
    pub fn pictures<T: Clone>(&self, frames: usize, prepare: impl FnMut(&ImageSource) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.timed_pictures(frames, prepare)?.into_iter().map(|(_, picture)| picture).collect())
    }

    /// Each with its moment, in seconds.
    pub(super) fn timed_pictures<T: Clone>(
        &self,
        frames: usize,
        mut prepare: impl FnMut(&ImageSource) -> Result<T>,
    ) -> Result<Vec<(f64, T)>> {
        let pictures = match &self.seen {
            Some(Seen::Picture(picture) | Seen::Boxed(picture, _)) => prepare(picture).map(|it| vec![(0.0, it)]),
            Some(Seen::Part(picture, part)) => {
                picture.part(*part).and_then(|it| prepare(&it)).map(|it| vec![(0.0, it)])
            }
            Some(Seen::Video(path, span)) => {
                let video = Video::open(path)?;
                let keep = |frame: Frame| Ok((video.moment_of(frame.index), prepare(&frame.picture)?));
                match span {
                    Some(span) => video.sample_within(span, frames, keep),
                    None => video.sample(frames, keep),
                }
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
