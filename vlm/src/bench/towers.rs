use std::time::Duration;

use image::{Rgb, RgbImage};
use rayon::prelude::*;

use super::timing::items_per_second;
use crate::stream::Pipeline;
use crate::{Embedder, Result};

/// What is timed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Case {
    /// The tower for pictures.
    Image,
    /// The tower for texts, on texts of the model's full length.
    Text,
}

/// One measurement's settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bench {
    /// What is timed.
    pub case: Case,
    /// Items in each call.
    pub batch: usize,
    /// Threads that call the model at once.
    pub callers: usize,
    /// How long to go on, after one untimed call.
    pub duration: Duration,
}

impl Bench {
    /// Items a second: at the median call for one caller, and in total over the whole time for several.
    ///
    /// # Errors
    ///
    /// If the case's tower is not loaded, or the batch or the callers are zero.
    pub fn run(&self, model: &Embedder) -> Result<f64> {
        match self.case {
            Case::Image => {
                let picture =
                    |index: usize| RgbImage::from_fn(64, 64, |x, y| Rgb([(4 * x) as u8, (x * y) as u8, index as u8]));
                self.time(model, &model.images()?, |index| (picture(index).into(), None))
            }
            Case::Text => {
                let texts = model.texts()?;
                self.time(model, &texts, |index| format!("a photo of {index} dogs ").repeat(texts.tokens()))
            }
        }
    }

    fn time<P: Pipeline>(
        &self,
        model: &Embedder,
        pipeline: &P,
        input: impl Fn(usize) -> P::Input<'static>,
    ) -> Result<f64> {
        let prepared = (0..self.batch).map(|index| pipeline.prepare(input(index))).collect::<Result<Vec<_>>>()?;
        items_per_second(self.batch, self.callers, self.duration, || {
            let batches = prepared.par_chunks(pipeline.batch_size()).with_max_len(1);
            model.workers.run(|| batches.try_for_each(|batch| pipeline.vectors(batch, &model.device).map(drop)))
        })
    }
}
