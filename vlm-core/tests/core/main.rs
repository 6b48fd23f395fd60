//! The shared types and layers.

mod block;
mod common;
mod optimizer;
mod packing;
mod tokens;
