//! The library, from file to result.

mod common;
mod metrics;
mod parity;
mod pictures;
mod published;
mod weights;
