use std::path::Path;

use burn::module::Module;
use burn::tensor::Device;
use vlm_core::{Fusion, Init, Part, Spec, TextEncoder, VisionEncoder};
use vlm_fusion::Vlp;
use vlm_objectives::Task;

use super::{Description, FORMAT, MODEL_TYPE, Weighted};
use crate::{Error, Result, weights};

/// Writes a composed model so that [`Registry::load`](super::Registry::load) can build it again.
pub trait Save {
    /// Writes `config.json` and `model.safetensors` to a new or empty folder, which appears whole or not at all.
    ///
    /// # Errors
    ///
    /// If a part has no `spec`, the weights were rounded to bf16, the folder holds something, or a write fails.
    fn save(&self, folder: impl AsRef<Path>) -> Result<()>;
}

/// With the objectives and their heads.
impl<V: VisionEncoder + Part, T: TextEncoder + Part, F: Fusion + Part> Save for Task<Vlp<V, T, F>> {
    fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let described = |spec: Option<Spec>, part| {
            spec.ok_or_else(|| Error::Save(format!("{part} does not say how to build it again; implement its `spec`")))
        };
        let description = Description {
            model_type: MODEL_TYPE.into(),
            vlm_format: FORMAT,
            vision: described(self.model().vision().spec(), "the vision encoder")?,
            text: described(self.model().text().spec(), "the text encoder")?,
            fusion: described(self.model().fusion().spec(), "the fusion")?,
            objectives: self
                .specs()
                .iter()
                .map(|it| Weighted { weight: it.weight, objective: it.spec.clone() })
                .collect(),
        };
        let config = serde_json::to_string_pretty(&description).expect("specs are JSON already") + "\n";
        // Adapters such as LoRA are merged, since the description does not have them.
        weights::save(&self.clone().materialize(), None, &[("config.json".as_ref(), config.into())], folder.as_ref())
    }
}

impl<V: VisionEncoder + Part, T: TextEncoder + Part, F: Fusion + Part> Save for Vlp<V, T, F> {
    fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        Task::new(self.clone(), &mut Init::new(&Device::flex(), 0)).save(folder)
    }
}
