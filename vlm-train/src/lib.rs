//! The training loop, for anything [`Trainable`](vlm_core::Trainable).

mod config;
mod error;
mod report;
mod trainer;

pub use config::TrainConfig;
pub use error::{Error, Result};
pub use report::{Report, evaluate};
pub use trainer::{Progress, Trainer};
