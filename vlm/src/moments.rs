//! A video as vectors, one for each of some moments.

use std::path::Path;

use vlm_data::video::Video;

use crate::{Embedder, Embedding, Error, Result};

/// The seconds between the frames that stand for a video, unless another interval is given.
pub const DEFAULT_INTERVAL: f64 = 1.0;
/// How many decoded frames wait to be embedded together.
const FRAMES_AT_ONCE: usize = 8;

/// One sampled frame's vector.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Moment {
    /// In seconds from the video's start.
    pub time: f64,
    /// The frame's vector.
    pub vector: Embedding,
}

/// What [`Embedder::embed_video`] gives.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Moments {
    /// In order of time; there is at least one.
    pub moments: Vec<Moment>,
    /// The video's length, in seconds.
    pub duration: f64,
}

impl Embedder {
    /// Embeds a frame of a video for each `interval` seconds; see [`Video::sample_every`]. Only a few are held at a time.
    ///
    /// # Errors
    ///
    /// If the video cannot be read, `ffmpeg` is not installed, the interval is not positive, or the tower for pictures is not loaded.
    pub fn embed_video(&self, path: impl AsRef<Path>, interval: f64) -> Result<Moments> {
        check_interval(interval)?;
        let (video, mut waiting, mut moments) = (Video::open(path)?, Vec::new(), Vec::new());
        let mut embed = |waiting: &mut Vec<_>| {
            for (time, vector) in self.embed_views(waiting.drain(..)) {
                moments.push(Moment { time, vector: vector? });
            }
            Ok::<_, Error>(())
        };
        video.sample_every(interval, |frame| {
            waiting.push((video.moment_of(frame.index), Ok((frame.picture, None))));
            if waiting.len() == FRAMES_AT_ONCE { embed(&mut waiting) } else { Ok(()) }
        })?;
        embed(&mut waiting)?;
        Ok(Moments { moments, duration: video.duration() })
    }
}

pub(crate) fn check_interval(interval: f64) -> Result<()> {
    if interval > 0.0 {
        Ok(())
    } else {
        Err(Error::Argument(format!("the interval is {interval}; give a positive number of seconds")))
    }
}
