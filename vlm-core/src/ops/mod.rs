//! The operations that layers are made of.
//!
//! Each has a body in ordinary burn operations, which any backend can run and differentiate. The costly
//! ones also have a branch into the CPU kernels.

mod activation;
mod attention;
mod convolution;
pub(crate) mod cpu;
mod cross_entropy;
pub(crate) mod derivative;
mod linear;
mod norm;
mod roi_align;
mod rotary;

pub use activation::Activation;
pub use attention::{Heads, attention, attention_map};
pub use convolution::{Window, convolve, max_pool};
pub use cpu::{among_workers, instruction_set};
pub use cross_entropy::cross_entropy;
pub(crate) use linear::as_rows;
pub use linear::{Epilogue, linear};
pub use norm::{cosines, layer_norm, rms_norm, unit_length};
pub use roi_align::RoiAlign;
pub use rotary::Rotation;
