use super::Classifier;
use crate::Moments;

/// A stretch of a video that has one label.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Span<'a> {
    /// The label as it was given.
    pub label: &'a str,
    /// Its mean score over the stretch's frames.
    pub score: f32,
    /// In seconds from the video's start.
    pub start: f64,
    /// Likewise.
    pub end: f64,
}

impl Classifier {
    /// Labels a video that its [`model`](Self::model) embedded, from start to end. A label changes halfway between two frames.
    ///
    /// # Panics
    ///
    /// As [`rank`](Self::rank).
    pub fn spans(&self, video: &Moments) -> Vec<Span<'_>> {
        let frames: Vec<_> = video.moments.iter().map(|moment| (moment.time, self.classify(&moment.vector))).collect();
        let (mut spans, mut next) = (Vec::<Span>::new(), 0);
        for run in frames.chunk_by(|a, b| a.1.label == b.1.label) {
            next += run.len();
            spans.push(Span {
                label: run[0].1.label,
                score: run.iter().map(|(_, prediction)| prediction.score).sum::<f32>() / run.len() as f32,
                start: spans.last().map_or(0.0, |before| before.end),
                end: frames.get(next).map_or(video.duration, |after| after.0.midpoint(frames[next - 1].0)),
            });
        }
        spans
    }
}
