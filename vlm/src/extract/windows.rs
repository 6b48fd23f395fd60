use std::path::Path;

use vlm_core::{Precision, VisionEncoder, Visual, pack};
use vlm_data::Regions;
use vlm_data::picture::{ImageProcessor, Pixels};
use vlm_data::video::{MAX_FRAMES, Video};
use vlm_encoders::{ResNet, SlowFast};
use vlm_models::{FromWeights, VideoProcessor};

use crate::engine::{Engine, read_finite};
use crate::{LoadOptions, Result};

/// About how long a window is, in seconds.
const WINDOW: f64 = 2.0;

/// Describes each two seconds of a video by a ResNet's feature of the middle frame, and then SlowFast's of them all, as HERO does.
#[derive(Debug)]
pub struct WindowExtractor {
    appearance: (ResNet, ImageProcessor),
    motion: (SlowFast, VideoProcessor),
    name: String,
    engine: Engine,
}

impl LoadOptions {
    /// Loads a `resnet` in transformers' format, and PyTorchVideo's file of `slow_fast`. Both run in f32.
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`](crate::Embedder::load).
    pub fn load_window_extractor(
        &self,
        resnet: impl AsRef<Path>,
        slow_fast: impl AsRef<Path>,
    ) -> Result<WindowExtractor> {
        let (resnet, slow_fast, engine) = (resnet.as_ref(), slow_fast.as_ref(), self.engine()?);
        let (network, processor) = SlowFast::from_weights(slow_fast, &engine.device)?;
        Ok(WindowExtractor {
            appearance: self.clone().precision(Precision::F32).load_packed(&self.files(resnet)?, &engine)?,
            motion: (engine.run(|| pack(network, Precision::F32)), processor),
            name: format!(
                "{} with {}",
                super::named("ResNet", resnet, &self.hub)?,
                super::named("SlowFast", slow_fast, &self.hub)?
            ),
            engine,
        })
    }
}

impl WindowExtractor {
    /// What a file of its features calls it.
    pub fn extractor(&self) -> &str {
        &self.name
    }

    /// One region for each window, whose left and right are its start and end as fractions of the video; and its length in seconds.
    /// A video of over [`MAX_FRAMES`] windows has longer ones.
    ///
    /// # Errors
    ///
    /// If the video cannot be read.
    pub fn extract(&self, video: impl AsRef<Path>) -> Result<(Regions, f64)> {
        let (video, (slow_fast, clips), device) = (Video::open(video)?, &self.motion, &self.engine.device);
        let count = ((video.duration() / WINDOW).round() as usize).clamp(1, MAX_FRAMES);
        let (mut features, mut boxes) = (Vec::new(), Vec::new());
        for window in 0..count {
            let [start, end] = [window, window + 1].map(|edge| edge as f64 / count as f64);
            let seconds = start * video.duration()..end * video.duration();
            let middle = self.appearance.1.prepare(&video.frame_at(seconds.start.midpoint(seconds.end))?.picture)?;
            let frames = video.sample_within(&seconds, clips.frames, |frame| clips.images.prepare(&frame.picture))?;
            let clip = (0..clips.frames).map(|at| &frames[at * frames.len() / clips.frames]);
            self.engine.run(|| {
                let picture = Visual::Pixels(Pixels::stack([&middle], device)?);
                features.extend(read_finite(self.appearance.0.encode(&picture, None)?.mean())?);
                features.extend(read_finite(slow_fast.features(Pixels::stack(clip, device)?)?)?);
                Result::<()>::Ok(())
            })?;
            boxes.push([start as f32, 0.0, end as f32, 1.0]);
        }
        Ok((Regions { width: features.len() / count, features, boxes }, video.duration()))
    }
}
