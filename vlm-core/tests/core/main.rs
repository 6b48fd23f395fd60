//! The shared types and layers.

mod block;
mod common;
mod gradients;
mod optimizer;
mod packing;
mod tokens;
