use std::path::Path;

use vlm_adapters::Aggregation;
use vlm_data::video::{Frame, Video};

use vlm_models::Montage;

use super::sight::{Sight, View};
use super::{Assistant, Chat};
use crate::{Error, Result};

/// FreeVA's larger setting. More frames cost a run of the vision encoder each.
const DEFAULT_FRAMES: usize = 8;
/// The context that a video leaves for the answer, and for a question that it was not told of, when it chooses its own size.
const RESERVED_TOKENS: usize = 512;

/// How a video is shown. What is not set is chosen so that dense tokens fit in the model's context.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct VideoOptions<'a> {
    /// How many frames are sampled; up to 8 unless set.
    pub frames: Option<usize>,
    /// How they become one sequence; D1 unless set, or D2 if that does not fit.
    pub aggregation: Option<Aggregation>,
    /// Whether they are aggregated before the connector, and not after it.
    pub before_connector: bool,
    /// The question that will follow, or its like, so that room is left for all of it.
    pub question: &'a str,
}

/// Sampled frames, ready to be shown. Its clones share the vision encoder's work, whatever their aggregation.
#[derive(Debug, Clone)]
pub struct Clip {
    sight: Sight,
    places: Vec<(usize, Option<f64>)>,
}

impl Clip {
    /// Each frame's place in the video, with its own timestamp in seconds if it has one.
    pub fn frames(&self) -> &[(usize, Option<f64>)] {
        &self.places
    }

    /// How its frames become one sequence.
    pub fn aggregation(&self) -> Aggregation {
        self.sight.montage.aggregation
    }

    /// The same frames, aggregated in another way.
    #[must_use]
    pub fn with_aggregation(mut self, montage: impl Into<Montage>) -> Self {
        self.sight.montage = montage.into();
        self
    }
}

impl Assistant {
    /// Samples `frames` of a video, and prepares them. They are aggregated densely unless the clip is told otherwise.
    ///
    /// # Errors
    ///
    /// As [`Video::sample`].
    pub fn watch(&self, video: &Video, frames: usize) -> Result<Clip> {
        Ok(self.watch_each(video, &[frames])?.remove(0))
    }

    /// [`watch`](Self::watch) for each of several counts of frames. The clips share the work on frames that they have in common.
    ///
    /// # Errors
    ///
    /// As [`Video::sample`].
    pub fn watch_each(&self, video: &Video, counts: &[usize]) -> Result<Vec<Clip>> {
        let prepare = |Frame { index, time, picture, .. }| {
            let whole = self.engine.workers.run(|| self.processor.prepare(&picture, false))?.pixels.remove(0);
            Ok((View::from(whole), (index, time)))
        };
        let clip = |frames: Vec<_>| {
            let (views, places) = frames.into_iter().unzip();
            Clip { sight: Sight { views, montage: Montage::default() }, places }
        };
        Ok(video.sample_each(counts, prepare)?.into_iter().map(clip).collect())
    }
}

impl Chat {
    /// Adds a video file, or a folder of frames, to the next question. The clip that it gives says what was chosen.
    ///
    /// # Errors
    ///
    /// If the video cannot be read, `ffmpeg` is not installed, or its tokens would not fit in the model's context.
    pub fn show_video(&mut self, path: impl AsRef<Path>, options: VideoOptions) -> Result<Clip> {
        let (video, context) = (Video::open(path)?, self.assistant.context());
        let (used, used_by_pictures) = self.count_tokens(options.question)?;
        let montage = |aggregation| Montage { aggregation, before_connector: options.before_connector };
        let length = |&(frames, aggregation): &(usize, Aggregation)| {
            self.assistant.model.length(frames.min(video.frame_count()), montage(aggregation))
        };
        let counts = options.frames.map_or(1..=DEFAULT_FRAMES, |frames| frames..=frames).rev();
        let aggregations = options.aggregation.map_or(vec![Aggregation::Dense, Aggregation::D2], |given| vec![given]);
        let plans: Vec<_> = counts.flat_map(|frames| aggregations.iter().map(move |&it| (frames, it))).collect();
        let fits = |plan: &&_| used + length(plan) + RESERVED_TOKENS.min(context / 4) <= context;
        let plan @ &(frames, aggregation) = plans.iter().find(fits).unwrap_or(&plans[plans.len() - 1]);
        if used + length(plan) >= context {
            let [tokens, visual_tokens] = [used, used_by_pictures].map(|used| used + length(plan));
            return Err(Error::Context { tokens, visual_tokens, context });
        }
        let clip = self.assistant.watch(&video, frames)?.with_aggregation(montage(aggregation));
        self.show_clip(&clip)?;
        Ok(clip)
    }

    /// Adds a clip that this chat's assistant has watched to the next question.
    ///
    /// # Errors
    ///
    /// If its aggregation's stride is longer than a frame.
    pub fn show_clip(&mut self, clip: &Clip) -> Result<&mut Self> {
        if clip.sight.length(&self.assistant.model) == 0 {
            let aggregation = clip.aggregation();
            return Err(Error::Argument(format!(
                "{aggregation} leaves nothing of a frame's tokens; use a shorter stride"
            )));
        }
        self.shown.push(self.assistant.processor.writing([0; 2]));
        self.sights.push(clip.sight.clone());
        Ok(self)
    }
}
