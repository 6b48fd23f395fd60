//! Few-shot classifiers over a frozen dual encoder's vectors, from any model or your own.
//!
//! A [`Method`] learns from [`Examples`], which hold no test data, and gives an [`Adapter`].

mod adapter;
mod auto;
mod clip_adapter;
mod examples;
mod gda;
mod graph;
mod linear_probe;
mod preset;
mod record;
mod ridge;
mod schedule;
mod solve;
mod task_res;
mod tip;

pub use adapter::{Adapter, Method, ZeroShot};
pub use auto::Auto;
pub use clip_adapter::ClipAdapterConfig;
pub use examples::Examples;
pub use gda::GdaConfig;
pub use graph::{GraphAdapter, GraphAdapterConfig};
pub use linear_probe::LinearProbeConfig;
pub use preset::Preset;
pub use record::Record;
pub use ridge::Ridge;
pub use schedule::Schedule;
pub use task_res::TaskResConfig;
pub use tip::TipAdapterConfig;
