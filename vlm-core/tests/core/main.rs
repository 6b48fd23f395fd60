//! The shared types and layers.

mod block;
mod common;
mod packing;
mod tokens;
