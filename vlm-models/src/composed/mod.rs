//! Composed models as files: `config.json`, which says how to build each part, `model.safetensors`,
//! `preprocessing.json`, and for a head with classes, `answers.json`.

mod blueprint;
mod design;
mod kinds;
mod preprocessing;
mod registry;
mod save;

use serde::{Deserialize, Serialize};

pub use blueprint::{Blueprint, Composed};
pub use design::Design;
pub(crate) use design::{around, spec};
pub use preprocessing::Preprocessing;
pub use registry::Registry;
pub use save::Save;

pub(crate) const MODEL_TYPE: &str = "vlp";
/// The version of all these files.
const FORMAT: u64 = 1;

/// `config.json`.
#[derive(Serialize, Deserialize)]
struct Description {
    model_type: String,
    vlm_format: u64,
    #[serde(flatten)]
    design: Design,
}
