//! Pretrained models in transformers' format, from the Hugging Face Hub or a folder; and composed
//! models as files.
//!
//! This is the only crate that knows a Hugging Face name. A family here is a config, a key map and
//! an assembly of shared parts.

mod backbones;
mod composed;
mod error;
mod families;
mod files;
mod fused;
mod hub;
mod identity;
mod image_settings;
mod multimodal;
mod network;
mod presets;
mod pretrained;
mod settings;
mod source;
mod weights;
mod word_pieces;

pub use backbones::{DetectorProcessor, FromPretrained, FromWeights, VideoClassifier, VideoProcessor};
pub use composed::{Blueprint, Composed, Design, Preprocessing, Registry, Save};
pub use error::{Error, Result};
pub use files::{ModelFiles, ModelKind};
pub use hub::{Download, Hub};
pub use identity::{Identity, fingerprint};
pub use multimodal::{Lesson, LessonSettings, Montage, Multimodal, MultimodalOrigin, MultimodalProcessor};
pub use network::{Network, Towers, random_network};
pub use presets::{Preset, Sizes};
pub use pretrained::Pretrained;
