//! Questions about pictures and videos, answered by a multimodal language model.
//!
//! [`Assistant::ask`] is the short way. A [`Chat`] takes several pictures or a video, streams its answers, and remembers.

mod batch;
mod chat;
mod choices;
mod generation;
mod sampling;
mod sight;
mod video;

use std::path::Path;
use std::sync::Arc;

use burn::module::Module;
pub use chat::Chat;
pub use choices::Choice;
pub use generation::{Answer, Ending, Generation};
pub use video::{Clip, VideoOptions};
pub use vlm_models::Montage;
use vlm_models::{FromPretrained, Multimodal, MultimodalProcessor};

use crate::engine::Engine;
use crate::{ImageSource, LoadOptions, Precision, Result};

/// The model that `vlm ask` uses unless told otherwise.
pub const DEFAULT_ASSISTANT: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";

/// A pretrained model that answers questions about pictures and videos.
///
/// Share it between threads by reference, or by cloning, which copies no weights.
#[derive(Debug, Clone)]
pub struct Assistant {
    model: Arc<Multimodal>,
    processor: Arc<MultimodalProcessor>,
    engine: Arc<Engine>,
    precision: Precision,
}

impl LoadOptions {
    /// Loads `model`, as [`Assistant::load`] does.
    ///
    /// # Errors
    ///
    /// As [`Assistant::load`].
    pub fn load_assistant(&self, model: impl AsRef<Path>) -> Result<Assistant> {
        let engine = self.engine()?;
        let (model, processor) = Multimodal::from_files(&self.files(model.as_ref())?, &engine.device)?;
        Ok(self.assistant_on(engine, model, processor))
    }

    /// An assistant from parts, such as a pretrained model's with a connector of your own. They are moved to the chosen device.
    ///
    /// # Errors
    ///
    /// If the device or the threads cannot be had.
    pub fn assistant(&self, model: Multimodal, processor: MultimodalProcessor) -> Result<Assistant> {
        let engine = self.engine()?;
        let model = model.valid().to_device(&engine.device);
        Ok(self.assistant_on(engine, model, processor))
    }

    fn assistant_on(&self, engine: Engine, model: Multimodal, processor: MultimodalProcessor) -> Assistant {
        let (model, precision) =
            (engine.run(|| model.pack(self.precision, &engine.device)), self.precision.resolve(&engine.device));
        Assistant { model: model.into(), processor: processor.into(), engine: engine.into(), precision }
    }
}

impl Assistant {
    /// Loads a SmolVLM, Idefics3, LLaVA-1.5, InternVL or InstructBLIP model from a folder, or by its name on the Hugging Face Hub. For
    /// other settings, see [`LoadOptions::load_assistant`].
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`](crate::Embedder::load).
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::default().load_assistant(model)
    }

    /// Answers one question about one picture, with the default [`Generation`].
    ///
    /// # Errors
    ///
    /// As [`Chat::show`] and [`Chat::ask`].
    pub fn ask<'a>(&self, picture: impl Into<ImageSource<'a>>, question: &str) -> Result<Answer> {
        self.chat().show(picture)?.ask(question)
    }

    /// The most tokens in a dialogue, pictures and answers included.
    pub fn context(&self) -> usize {
        self.model.language.context()
    }

    /// The precision in use; never [`Precision::Auto`].
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The burn module, for those who work with tensors.
    pub fn model(&self) -> &Multimodal {
        &self.model
    }
}
