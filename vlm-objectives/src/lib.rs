//! Training objectives. Each corrupts the input in its own way, drives the forward passes that it
//! needs, and reports a metric beside its loss. [`Task`] joins a model with any mix of them.
//!
//! The formulas alone, as functions of tensors, are in [`losses`].

mod alignment;
mod answers;
mod beam;
mod contrastive;
mod frame_order;
pub mod heads;
pub mod losses;
mod masked_language;
mod masked_vision;
mod matching;
mod prefix_language;
mod requirements;
pub mod sampling;
mod task;

pub use alignment::{Alignment, AlignmentConfig};
pub use answers::{AnswerClassification, AnswerClassificationConfig};
pub use beam::BeamSearch;
pub use contrastive::{Contrast, Contrastive, ContrastiveConfig};
pub use frame_order::{FrameOrder, FrameOrderConfig};
pub use masked_language::{MaskedLanguage, MaskedLanguageConfig};
pub use masked_vision::{MaskedVision, MaskedVisionConfig, VisualTarget};
pub use matching::{Matching, MatchingConfig, Negatives};
pub use prefix_language::{CaptioningConfig, PrefixLanguage, PrefixLanguageConfig};
pub use task::{Mixing, Task, WeightedSpec};
