//! Timing a model alone, on prepared inputs.

mod encoder;
mod timing;
mod towers;

pub use encoder::Encoder;
pub use towers::{Bench, Case};
