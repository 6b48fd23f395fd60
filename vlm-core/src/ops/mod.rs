//! The operations that layers are made of.

mod activation;
mod attention;
mod linear;
mod norm;

pub use activation::Activation;
pub use attention::attention;
pub use linear::{Epilogue, linear};
pub use norm::{layer_norm, unit_length};
