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
mod selection;
mod statistic;
mod tokens;
mod trace;
mod weight;

pub use cache::Cache;
pub use device::{DeviceChoice, DeviceInfo, Hardware, devices, host};
pub use error::{Error, Result};
pub use fastrand::Rng;
pub use init::Init;
pub use input::*;
pub use loss::{Loss, Losses, Mean, Term, Trainable};
pub use mask::{Mask, Padding, Visibility};
pub use optimizer::{AdamW, cosine_decay};
pub use parameters::{Parameter, device_of, parameters};
pub use parts::*;
pub use precision::Precision;
pub use selection::{Selection, indices};
pub use statistic::Statistic;
pub use tokens::{Layout, Position, Tokens};
pub use trace::Trace;
pub use weight::{Weight, is_rounded, pack};
