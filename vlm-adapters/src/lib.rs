//! Small additions that put frozen models to new use.
//!
//! - A few-shot [`Method`] learns from [`Examples`] of a dual encoder's vectors, and gives an [`Adapter`].
//! - A [`Projector`], a [`DenseConnector`] or a [`QFormer`] connects a vision encoder to a language model.
//! - An [`Aggregation`] lets such a model read a video.

mod aggregation;
mod connectors;
mod few_shot;

pub use aggregation::Aggregation;
pub use connectors::*;
pub use few_shot::*;
