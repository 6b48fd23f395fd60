//! Composed models as files: `config.json`, which says how to build each part, `model.safetensors`,
//! and `preprocessing.json`.

mod blueprint;
mod kinds;
mod preprocessing;
mod registry;
mod save;

use serde::{Deserialize, Serialize};
use vlm_core::Spec;
use vlm_objectives::WeightedSpec;

pub use blueprint::{Blueprint, Composed};
pub use preprocessing::Preprocessing;
pub use registry::Registry;
pub use save::Save;

pub(crate) const MODEL_TYPE: &str = "vlp";
/// The version of all three files.
const FORMAT: u64 = 1;

/// `config.json`.
#[derive(Serialize, Deserialize)]
struct Description {
    model_type: String,
    vlm_format: u64,
    vision: Spec,
    text: Spec,
    fusion: Spec,
    objectives: Vec<WeightedSpec>,
}
