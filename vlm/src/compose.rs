//! Everything for composing and training a model, in one `use vlm::compose::*`.
//!
//! `docs/composing.md` in the repository has the table of parts, and how to add each kind.

pub use burn;
pub use burn::config::Config;
pub use burn::module::{Module, Param};
pub use burn::tensor::{Device, Tensor};
pub use vlm_core::layers::{BlockConfig, Linear, LinearConfig, PoolingConfig, Transformer, TransformerConfig};
pub use vlm_core::ops::Activation;
pub use vlm_core::{
    Answers, AnyConnector, AnyFusion, AnyText, AnyVision, Batch, ClassScores, Connector, Content, DeviceChoice, Error,
    FrameLabels, Fused, Fusion, FusionProfile, Init, Layout, Loss, Mean, Model, Objective, ObjectiveConfig, Padding,
    Part, PartConfig, Pass, Precision, Profile, Prompt, Rating, Referent, Reply, Result, RightChoice, Rng, Selection,
    Spec, Streams, Text, TextEncoder, Tokens, Trace, Trainable, Visibility, VisionEncoder, VisionProfile, Visual,
    VisualKind, Widths, host, pack,
};
pub use vlm_data::picture::{ImageProcessor, Pixels, Size};
pub use vlm_data::text::{TextProcessor, TokenIds};
pub use vlm_data::{Regions, Sample, VisualSample, batches, shapes, shuffled};
pub use vlm_encoders::*;
pub use vlm_fusion::*;
pub use vlm_models::{Design, FromPretrained, FromWeights, Preprocessing, Preset, Registry, Save, Sizes};
pub use vlm_objectives::*;
pub use vlm_train::{Group, LoraConfig, Progress, Report, TrainConfig, Trainer, evaluate};
