//! The library, from file to result.

mod common;
mod files;
mod front_door;
mod metrics;
mod parity;
mod pictures;
mod published;
mod texts;
mod weights;
