//! The shared types and layers.

mod block;
mod common;
mod tokens;
