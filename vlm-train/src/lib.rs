//! The training loop, for anything [`Trainable`](vlm_core::Trainable).

mod config;
mod error;
mod groups;
mod optimizer;
mod report;
mod trainer;

pub use config::TrainConfig;
pub use error::{Error, Result};
pub use groups::{Group, LoraConfig};
pub use report::{Report, evaluate};
pub use trainer::{CHECKPOINT_FORMAT, Progress, Trainer};
