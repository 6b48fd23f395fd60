//! Composed models as files: `config.json`, which says how to build each part, and `model.safetensors`.

mod registry;
mod save;

use serde::{Deserialize, Serialize};
use vlm_core::Spec;

pub use registry::Registry;
pub use save::Save;

const MODEL_TYPE: &str = "vlp";
/// The version of [`Description`].
const FORMAT: u64 = 1;

/// `config.json`.
#[derive(Serialize, Deserialize)]
struct Description {
    model_type: String,
    vlm_format: u64,
    vision: Spec,
    text: Spec,
    fusion: Spec,
    objectives: Vec<Weighted>,
}

#[derive(Serialize, Deserialize)]
struct Weighted {
    weight: f32,
    objective: Spec,
}
