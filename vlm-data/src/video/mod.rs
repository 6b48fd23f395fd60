//! A few frames of a video, through the `ffmpeg` program, or from a folder of pictures; and questions about videos.

mod ffmpeg;
mod find;
mod questions;

use std::ops::Range;
use std::path::{Path, PathBuf};

pub use find::find_videos;
pub(crate) use find::looks_like_a_video;
pub use questions::{Question, QuestionFiles, QuestionSet, VideoQuestions};

use crate::picture::{ImageSource, find_images};
use crate::{Error, Result};

/// The most frames that are sampled from one video.
pub const MAX_FRAMES: usize = 256;
/// The most frames that are sampled at an interval, which are not held at once.
pub const MAX_MOMENTS: usize = 4096;
/// Frames a second, for a folder of frames and for a stream that does not say.
const ASSUMED_RATE: f64 = 25.0;

/// A video whose frames have been counted, and not decoded.
#[derive(Debug)]
pub struct Video {
    path: PathBuf,
    frames: Frames,
}

#[derive(Debug)]
enum Frames {
    Files(Vec<PathBuf>),
    Stream(ffmpeg::Stream),
}

/// One sampled frame.
#[derive(Debug)]
#[non_exhaustive]
pub struct Frame {
    /// Its place among all the frames.
    pub index: usize,
    /// Its own timestamp, in seconds. A file in a folder has none.
    pub time: Option<f64>,
    /// The picture, upright.
    pub picture: ImageSource<'static>,
}

impl Video {
    /// Opens a video file, or a folder of frames, which are in the order of their names, with numbers read as numbers.
    ///
    /// # Errors
    ///
    /// If it is unreadable, cut short or has no frame, or `ffprobe` is not installed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let kind = path.metadata().map_err(Error::reading(path))?;
        let frames = if kind.is_dir() {
            let mut files = find_images([path]).collect::<Result<Vec<_>>>()?;
            alphanumeric_sort::sort_path_slice(&mut files);
            Frames::Files(files)
        } else if kind.is_file() {
            std::fs::File::open(path).map_err(Error::reading(path))?;
            Frames::Stream(ffmpeg::Stream::probe(path)?)
        } else {
            return Err(Error::content(path, "is not a regular file; give a video that is saved on disk"));
        };
        let video = Self { path: path.into(), frames };
        if video.frame_count() == 0 {
            return Err(Error::content(path, "has no video frame; give a video, or a folder of its frames"));
        }
        Ok(video)
    }

    /// How many frames it has.
    pub fn frame_count(&self) -> usize {
        match &self.frames {
            Frames::Files(files) => files.len(),
            Frames::Stream(stream) => stream.frame_count(),
        }
    }

    /// Decodes the frames that [`sample_frames`] picks, and keeps only what `keep` makes of each.
    ///
    /// # Errors
    ///
    /// If `wanted` is zero or over [`MAX_FRAMES`], a frame cannot be decoded, or `keep` fails.
    pub fn sample<T: Clone>(&self, wanted: usize, keep: impl FnMut(Frame) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.sample_each(&[wanted], keep)?.remove(0))
    }

    /// [`sample`](Self::sample) for each of several counts. A frame that they share is decoded and kept once.
    ///
    /// # Errors
    ///
    /// As [`sample`](Self::sample).
    pub fn sample_each<T: Clone>(&self, counts: &[usize], keep: impl FnMut(Frame) -> Result<T>) -> Result<Vec<Vec<T>>> {
        if let Some(wanted) = counts.iter().find(|wanted| !(1..=MAX_FRAMES).contains(wanted)) {
            return Err(Error::Input(format!("{wanted} frames were asked for; ask for 1 to {MAX_FRAMES}")));
        }
        let samples: Vec<_> = counts.iter().map(|&wanted| sample_frames(self.frame_count(), wanted)).collect();
        let mut distinct = samples.concat();
        distinct.sort_unstable();
        distinct.dedup();
        let kept = self.decode(&distinct, keep)?;
        let at = |index| kept[distinct.partition_point(|other| other < index)].clone();
        Ok(samples.iter().map(|sample| sample.iter().map(at).collect()).collect())
    }

    /// Hands `visit` the frame in the middle of each of the equal parts that are nearest to `interval` seconds long.
    /// A video that would have over [`MAX_MOMENTS`] of them has longer ones.
    ///
    /// # Errors
    ///
    /// If a frame cannot be decoded, or `visit` fails.
    pub fn sample_every<E: From<Error>>(
        &self,
        interval: f64,
        visit: impl FnMut(Frame) -> Result<(), E>,
    ) -> Result<(), E> {
        let parts = ((self.duration() / interval).round() as usize).clamp(1, MAX_MOMENTS);
        let mut indices: Vec<_> =
            (0..parts).map(|part| self.index_at((part as f64 + 0.5) * self.duration() / parts as f64)).collect();
        indices.dedup();
        self.decode(&indices, visit).map(drop)
    }

    /// As [`sample`](Self::sample), among the frames that are shown within `seconds`. None is repeated.
    ///
    /// # Errors
    ///
    /// If there is none, a frame cannot be decoded, or `keep` fails.
    pub fn sample_within<T>(
        &self,
        seconds: &Range<f64>,
        wanted: usize,
        keep: impl FnMut(Frame) -> Result<T>,
    ) -> Result<Vec<T>> {
        if seconds.is_empty() || seconds.start >= self.duration() {
            return Err(Error::content(
                &self.path,
                format!("has no frame from {} to {} s; correct the times", seconds.start, seconds.end),
            ));
        }
        let [first, last] = [seconds.start, seconds.end].map(|moment| self.index_at(moment));
        let mut indices: Vec<_> =
            sample_frames(last + 1 - first, wanted.clamp(1, MAX_FRAMES)).into_iter().map(|it| first + it).collect();
        indices.dedup();
        self.decode(&indices, keep)
    }

    /// The frame that is shown `moment` seconds after the start.
    ///
    /// # Errors
    ///
    /// If it cannot be decoded.
    pub fn frame_at(&self, moment: f64) -> Result<Frame> {
        Ok(self.decode(&[self.index_at(moment)], Ok::<_, Error>)?.remove(0))
    }

    /// When a frame is shown, in seconds after the first.
    pub fn moment_of(&self, index: usize) -> f64 {
        let own = if let Frames::Stream(stream) = &self.frames { stream.moment_of(index) } else { None };
        own.unwrap_or(index as f64 / self.rate())
    }

    /// In seconds. A folder of frames is taken to have 25 a second.
    pub fn duration(&self) -> f64 {
        self.moment_of(self.frame_count() - 1) + self.rate().recip()
    }

    fn rate(&self) -> f64 {
        if let Frames::Stream(stream) = &self.frames { stream.rate() } else { None }.unwrap_or(ASSUMED_RATE)
    }

    fn index_at(&self, moment: f64) -> usize {
        let (mut shown, mut later) = (0, self.frame_count());
        while later - shown > 1 {
            let middle = shown.midpoint(later);
            *if self.moment_of(middle) <= moment { &mut shown } else { &mut later } = middle;
        }
        shown
    }

    /// `indices` must rise.
    fn decode<T, E: From<Error>>(
        &self,
        indices: &[usize],
        mut keep: impl FnMut(Frame) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        match &self.frames {
            Frames::Files(files) => indices
                .iter()
                .map(|&index| keep(Frame { index, time: None, picture: files[index].clone().into() }))
                .collect(),
            Frames::Stream(stream) => stream.decode(&self.path, indices, &mut keep),
        }
    }
}

/// FreeVA's sampling: the middle of each of `wanted` equal parts of `count` frames, but no more than `count`. One may repeat.
pub fn sample_frames(count: usize, wanted: usize) -> Vec<usize> {
    let parts = wanted.min(count);
    let edge = |part: usize| ((part * (count - 1)) as f64 / parts as f64).round_ties_even() as usize;
    (0..parts).map(|part| (edge(part) + edge(part + 1)) / 2).collect()
}
