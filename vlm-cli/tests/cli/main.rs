//! The `vlm` binary, run as a user runs it.

mod adapt;
mod ask;
mod commands;
mod common;
#[cfg(feature = "hub")]
mod exams;
mod hub;
mod index;
#[cfg(feature = "hub")]
mod mock_hub;
mod on_device;
mod train;
mod video_qa;
