//! Timing a model's towers alone, on prepared inputs.

use std::time::{Duration, Instant};

use image::{Rgb, RgbImage};
use rayon::prelude::*;

use crate::stream::Pipeline;
use crate::{Embedder, Error, Result};

/// The least number of timed batches, however slow they are.
const MIN_RUNS: usize = 3;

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
        if self.batch == 0 || self.callers == 0 {
            return Err(Error::Argument("a benchmark needs a batch and callers of at least 1".into()));
        }
        match self.case {
            Case::Image => {
                let picture =
                    |index: usize| RgbImage::from_fn(64, 64, |x, y| Rgb([(4 * x) as u8, (x * y) as u8, index as u8]));
                self.time(model, &model.images()?, |index| picture(index).into())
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
        let call = || {
            let began = Instant::now();
            let batches = prepared.par_chunks(pipeline.batch_size()).with_max_len(1);
            model
                .workers
                .run(|| batches.try_for_each(|batch| pipeline.vectors(batch, &model.device).map(drop)))
                .map(|()| began.elapsed())
        };
        call()?;

        let began = Instant::now();
        let caller = || {
            let runs = (0..).take_while(|&run| run * self.callers < MIN_RUNS || began.elapsed() < self.duration);
            runs.map(|_| call()).collect::<vlm_core::Result<Vec<_>>>()
        };
        let times = std::thread::scope(|scope| {
            let callers: Vec<_> = (0..self.callers).map(|_| scope.spawn(caller)).collect();
            callers
                .into_iter()
                .map(|caller| caller.join().expect("a caller does not panic"))
                .collect::<vlm_core::Result<Vec<_>>>()
        });
        let mut times = times?.concat();
        times.sort();
        let per_call =
            if self.callers == 1 { times[times.len() / 2] } else { began.elapsed().div_f64(times.len() as f64) };
        Ok(self.batch as f64 / per_call.as_secs_f64())
    }
}
