//! The roles in a composed model. A part is a burn module that implements one of these traits.

mod any_parameter;
mod connector;
mod erased;
mod fusion;
mod model;
mod objective;
mod pass;
mod spec;
mod text;
mod vision;

use burn::module::{Module, ModuleDisplay};

pub use connector::{AnyConnector, Connector};
pub use erased::{Erased, Plays};
pub use fusion::{AnyFusion, Fused, Fusion, FusionProfile, Streams, Widths};
pub use model::{Model, Profile};
pub use objective::{AnyObjective, Comparison, Objective, ObjectiveConfig};
pub use pass::Pass;
pub use spec::{PartConfig, Spec};
pub use text::{AnyText, TextEncoder};
pub use vision::{AnyVision, VisionEncoder, VisionProfile};

/// A burn module that can stand in a composed model and be shared between threads.
pub trait Part: Module + ModuleDisplay + Sync + 'static {}

impl<M: Module + ModuleDisplay + Sync + 'static> Part for M {}

/// What errors call each part of a model.
pub mod role {
    /// The vision encoder.
    pub const VISION: &str = "the vision encoder";
    /// The text encoder.
    pub const TEXT: &str = "the text encoder";
    /// The fusion.
    pub const FUSION: &str = "the fusion";
}
