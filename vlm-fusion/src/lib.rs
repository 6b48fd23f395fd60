//! Ways to join a vision encoder and a text encoder.

mod dual_encoder;
mod tower;

pub use dual_encoder::{DualEncoder, Similarity};
pub use tower::{Tower, TowerConfig};
