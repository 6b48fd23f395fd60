//! The operations that layers are made of.
//!
//! Each has a body in ordinary burn operations, which any backend can run and differentiate, and a
//! branch into the CPU kernels.

mod activation;
mod attention;
pub(crate) mod cpu;
mod linear;
mod norm;

pub use activation::Activation;
pub use attention::attention;
pub use cpu::instruction_set;
pub use linear::{Epilogue, linear};
pub use norm::{layer_norm, unit_length};
