//! Training objectives. Each corrupts the input in its own way, drives the forward passes that it
//! needs, and reports a metric beside its loss. [`Task`] joins a model with any mix of them.
//!
//! The formulas alone, as functions of tensors, are in [`losses`].

mod alignment;
mod beam;
mod contrastive;
mod distillation;
mod downstream;
mod frame_order;
pub mod heads;
pub mod losses;
mod masked_language;
mod masked_vision;
mod matching;
mod momentum_contrastive;
mod prefix_language;
mod requirements;
pub mod sampling;
mod task;

pub use alignment::{Alignment, AlignmentConfig};
pub use beam::BeamSearch;
pub use contrastive::{Contrast, Contrastive, ContrastiveConfig};
pub use distillation::DistillationConfig;
pub use downstream::*;
pub use frame_order::{FrameOrder, FrameOrderConfig};
pub use masked_language::{MaskedLanguage, MaskedLanguageConfig};
pub use masked_vision::{MaskedVision, MaskedVisionConfig, VisualTarget};
pub use matching::{Matching, MatchingConfig, Negatives};
pub use momentum_contrastive::{MomentumContrastive, MomentumContrastiveConfig};
pub use prefix_language::{CaptioningConfig, PrefixLanguage, PrefixLanguageConfig};
pub use task::{Mixing, Task, WeightedSpec};
