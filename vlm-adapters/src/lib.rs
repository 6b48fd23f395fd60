//! Small additions that put frozen models to new use.
//!
//! - A few-shot [`Method`] learns from [`Examples`] of a dual encoder's vectors, and gives an [`Adapter`].
//! - A [`Projector`] connects a vision encoder to a language model.
//! - An [`Aggregation`] lets such a model read a video.

mod aggregation;
mod few_shot;
mod projector;

pub use aggregation::Aggregation;
pub use few_shot::*;
pub use projector::{Projector, ProjectorConfig};
