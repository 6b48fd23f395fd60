//! What the `vlm` crates share: batches, token sequences and their masks, the traits of a model's
//! parts, the few operations that every layer calls, and the one transformer block.

mod cache;
mod device;
mod error;
mod init;
mod input;
pub mod layers;
mod loss;
mod mask;
pub mod ops;
mod optimizer;
mod parameters;
mod parts;
mod precision;
mod projections;
mod random;
mod selection;
pub mod settings;
mod statistic;
mod tokens;
mod trace;
mod training;
mod weight;

pub use cache::Cache;
pub use device::{DeviceChoice, DeviceInfo, Hardware, devices, has_queue, host};
pub use error::{Error, Result};
pub use fastrand::Rng;
pub use init::Init;
pub use input::*;
pub use loss::{Loss, Losses, Mean, Term, Trainable};
pub use mask::{Mask, Padding, Visibility};
pub use optimizer::{AdamW, cosine_decay};
pub use parameters::{Parameter, device_of, has_training_flag, parameters, replace_parameters};
pub use parts::*;
pub use precision::Precision;
pub use random::{draw_by_weight, keyed_rng};
pub use selection::{Selection, indices};
pub use statistic::Statistic;
pub use tokens::{Layout, Position, Tokens};
pub use trace::Trace;
pub use training::{FrozenOutputs, FrozenPart, GradientSums, Hoard, Training, accumulate};
pub use weight::{Weight, is_rounded, pack};
