//! Embed, search and classify pictures and texts with pretrained vision-language models, on burn.
//!
//! [`Embedder`] is the front door. It loads a CLIP or SigLIP model with its own preprocessing, and
//! turns pictures and texts into [`Embedding`]s that can be compared with each other.
//!
//! ```no_run
//! let model = vlm::Embedder::load(vlm::DEFAULT_MODEL)?;
//! let picture = model.embed_image("cat.jpg")?;
//! let text = model.embed_text("a cat on a sofa")?;
//! println!("{:.3}", picture.similarity(&text));
//! # Ok::<(), vlm::Error>(())
//! ```
//!
//! An [`Index`] keeps such vectors on disk, up to date with your folders, and searches them.
//! An [`Assistant`] answers questions about pictures and videos, and a [`Predictor`] runs the task heads of a model such as BLIP.
//! [`few_shot`] learns a classifier from a few pictures, and [`Detector`] finds objects.
//! To build and train a model of your own, see [`compose`], and [`check`] for its tests. A [`recipe`] trains one on real data.

pub mod assistant;
pub mod bench;
pub mod check;
mod classifier;
pub mod compose;
mod embedder;
mod embedding;
mod engine;
mod error;
pub mod eval;
pub mod extract;
pub mod few_shot;
pub mod index;
mod moments;
mod options;
mod predictor;
pub mod recipe;

pub use assistant::{Assistant, DEFAULT_ASSISTANT};
pub use classifier::{Classifier, DEFAULT_PROMPT, Prediction, Span};
pub use embedder::Embedder;
pub use embedding::{Embedding, Hit};
pub use error::{Error, Result};
pub use extract::{Detection, Detections, Detector};
pub use index::Index;
pub use moments::{DEFAULT_INTERVAL, Moment, Moments};
pub use options::LoadOptions;
pub use predictor::Predictor;
pub use vlm_core::{DeviceChoice, DeviceInfo, Hardware, Precision, devices};
pub use vlm_data::picture::ImageSource;
pub use vlm_models::{Download, Hub, ModelKind, Towers};
pub use {
    burn, image, vlm_adapters as adapters, vlm_core as core, vlm_data as data, vlm_encoders as encoders,
    vlm_fusion as fusion, vlm_models as models, vlm_objectives as objectives, vlm_train as train,
};

/// The model that the `vlm` command uses unless told otherwise.
pub const DEFAULT_MODEL: &str = "google/siglip-base-patch16-224";

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct LibraryGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/composing.md")]
struct ComposingGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/training.md")]
struct TrainingGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/few-shot.md")]
struct FewShotGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/devices.md")]
struct DevicesGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/asking.md")]
struct AskingGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/search.md")]
struct SearchGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/data.md")]
struct DataGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/evaluating.md")]
struct EvaluatingGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/architectures.md")]
struct ArchitecturesGuide;
