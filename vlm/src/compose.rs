//! Everything for composing and training a model, in one `use vlm::compose::*`.
//!
//! `docs/composing.md` in the repository has the table of parts, and how to add each kind.

pub use burn::module::Module;
pub use burn::tensor::{Device, Tensor};
pub use vlm_core::layers::{BlockConfig, PoolingConfig, TransformerConfig};
pub use vlm_core::{
    Answers, AnyFusion, AnyText, AnyVision, Batch, ClassScores, Fused, Fusion, FusionProfile, Init, Layout, Loss, Mean,
    Model, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Rng, Selection, Spec, Streams, Text, TextEncoder,
    Tokens, Trainable, VisionEncoder, VisionProfile, Visual, VisualKind, Widths,
};
pub use vlm_data::picture::Pixels;
pub use vlm_data::text::TokenIds;
pub use vlm_data::{Regions, Sample, VisualSample, batches, shapes, shuffled};
pub use vlm_encoders::*;
pub use vlm_fusion::*;
pub use vlm_models::{FromPretrained, Registry, Save};
pub use vlm_objectives::*;
pub use vlm_train::{Progress, Report, TrainConfig, Trainer, evaluate};
