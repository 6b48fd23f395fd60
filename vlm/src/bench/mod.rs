//! Timing a model alone, on prepared inputs. The clock stops once the device has finished.

mod answers;
mod encoder;
mod fused;
mod graph;
mod search;
mod timing;
mod towers;
mod train;

use std::path::Path;
use std::time::Duration;

use burn::tensor::Device;

use crate::engine::Engine;
use crate::{Error, LoadOptions, Precision, Result};

/// What is timed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Case {
    /// A dual encoder's tower for pictures.
    Image,
    /// Its tower for texts, on texts of the model's full length.
    Text,
    /// A ViT, DINOv2, ResNet or DETR on what its processor makes of a 640×480 photo, or a BERT on texts of 64 tokens.
    Encoder,
    /// A fused model's reply about a 640×480 photo, or 36 regions: an answer of up to 3 tokens to a question of 16, or a caption of up to 12.
    Fused,
    /// A multimodal model's decoding, after a prompt. Its items are tokens.
    Decode {
        /// The prompt's tokens.
        context: usize,
    },
    /// A multimodal model's first token, after one untiled picture and 17 words.
    FirstToken,
    /// Exact searches of a temporary index of random vectors of width 768, for the top 10. It reads no model.
    Search {
        /// The index's size.
        items: usize,
    },
    /// GraphAdapter's training, on 1,000 classes of 16 random vectors of width 768. Its items are steps, and it reads no model.
    Graph,
    /// Steps of the [`Trainer`](vlm_train::Trainer), on a pre-norm transformer of 6 layers of width 256, and 96 tokens. It reads no model.
    TrainSmall,
    /// The same for 12 layers of width 768, and 196 tokens.
    TrainBase,
}

impl Case {
    /// The pretrained model that suits it, unless another is named.
    pub fn default_model(self) -> &'static str {
        if matches!(self, Self::Decode { .. } | Self::FirstToken) {
            crate::DEFAULT_ASSISTANT
        } else {
            crate::DEFAULT_MODEL
        }
    }
}

/// Where a timed model comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weights<'a> {
    /// A folder, or a name on the Hub.
    Pretrained(&'a Path),
    /// Random ones, for the model that this one's config describes; without one, for SigLIP B/16 or SmolVLM-256M.
    Random(Option<&'a Path>),
}

/// A case that is ready to be timed.
pub struct Bench {
    workload: Box<dyn Workload>,
    engine: Engine,
    precision: Precision,
}

trait Workload: Send + Sync {
    /// The call to time for a batch, and the number of items that it counts for.
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)>;
}

type Call<'a> = Box<dyn Fn() -> Result<()> + Sync + 'a>;

impl Bench {
    /// Loads what `case` needs.
    ///
    /// # Errors
    ///
    /// If the model does not load or does not suit the case, or the device cannot be used.
    pub fn new(case: Case, weights: Weights, options: &LoadOptions) -> Result<Self> {
        let engine = options.engine()?;
        let (workload, precision) = match (case, weights) {
            (Case::Image | Case::Text, _) => towers::load(case, weights, options, &engine)?,
            (Case::Encoder, Weights::Pretrained(model)) => encoder::load(model, options, &engine)?,
            (Case::Decode { .. } | Case::FirstToken, _) => {
                (answers::load(case, weights, options, &engine)?, options.precision)
            }
            (Case::Fused, Weights::Pretrained(model)) => (fused::load(model, options)?, options.precision),
            (Case::Encoder | Case::Fused, Weights::Random(_)) => {
                return Err(Error::Argument("this case has no random weights; load this model's own".into()));
            }
            (Case::Search { items }, _) => (search::load(items)?, Precision::F32),
            (Case::TrainSmall, _) => train::load([6, 256, 96], options.precision, &engine)?,
            (Case::TrainBase, _) => train::load([12, 768, 196], options.precision, &engine)?,
            (Case::Graph, _) => (graph::load(&engine)?, Precision::F32),
        };
        Ok(Self { workload, precision: precision.resolve(&engine.device), engine })
    }

    /// The precision of its products. With the default one, convolutions stay f32.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.engine.device
    }

    /// The number of threads that do its work on the CPU.
    pub fn threads(&self) -> usize {
        self.engine.workers.threads()
    }

    /// Items a second over `duration`, after untimed calls: at the median call for one caller, and in total for several.
    ///
    /// # Errors
    ///
    /// If the batch or the callers are zero, or the device fails.
    pub fn time(&self, batch: usize, callers: usize, duration: Duration) -> Result<f64> {
        if batch == 0 || callers == 0 {
            return Err(Error::Argument("a benchmark needs a batch and callers of at least 1".into()));
        }
        let (call, items) = self.workload.prepare(batch, &self.engine)?;
        let finished = || call().and_then(|()| self.device().sync().map_err(|cause| Error::Run(cause.to_string())));
        Ok(items as f64 / timing::seconds_per_call(callers, duration, finished)?)
    }
}

impl std::fmt::Debug for Bench {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Bench")
            .field("engine", &self.engine)
            .field("precision", &self.precision)
            .finish_non_exhaustive()
    }
}
