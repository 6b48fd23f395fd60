//! Runs every encoder, fusion, objective and adapter on a device, forward and backward, and compares it with the CPU.
//!
//! All weights and inputs are generated, so it needs no file.

mod cases;
mod outcome;
mod passes;
pub mod zoo;

pub use cases::{Case, cases};
pub use outcome::{Deviation, Outcome};
