use std::path::Path;

use burn::module::Module;
use vlm_core::{Fusion, Init, Part, Spec, TextEncoder, VisionEncoder, role};
use vlm_fusion::Vlp;
use vlm_objectives::{Mixing, Task};

use super::{Description, Design, FORMAT, MODEL_TYPE, Preprocessing, preprocessing};
use crate::{Error, Result, weights};

/// Writes a composed model so that [`Registry::load`](super::Registry::load) can build it again.
pub trait Save {
    /// Writes the model and its `preprocessing` to a new or empty folder, which appears whole or not at all.
    ///
    /// # Errors
    ///
    /// If a part has no `spec`, the weights were rounded to bf16, the folder holds something, or a write fails.
    fn save(&self, folder: impl AsRef<Path>, preprocessing: &Preprocessing) -> Result<()>;
}

/// With the objectives and their heads.
impl<V: VisionEncoder + Part, T: TextEncoder + Part, F: Fusion + Part> Save for Task<Vlp<V, T, F>> {
    fn save(&self, folder: impl AsRef<Path>, preprocessing: &Preprocessing) -> Result<()> {
        let described = |spec: Option<Spec>, part| {
            spec.ok_or_else(|| Error::Save(format!("{part} does not say how to build it again; implement its `spec`")))
        };
        let design = Design {
            vision: described(self.model().vision().spec(), role::VISION)?,
            text: described(self.model().text().spec(), role::TEXT)?,
            fusion: described(self.model().fusion().spec(), role::FUSION)?,
            objectives: self.specs().into(),
            mixing: Mixing::Summed,
        };
        let description = Description { model_type: MODEL_TYPE.into(), vlm_format: FORMAT, design };
        let config = serde_json::to_string_pretty(&description).expect("specs are JSON already") + "\n";
        let prepared = serde_json::to_vec(preprocessing).map_err(|cause| Error::Save(cause.to_string()))?;
        let mut files = vec![("config.json".as_ref(), config.into()), (preprocessing::FILE.as_ref(), prepared)];
        let answers = preprocessing.answers.iter().map(|answers| serde_json::to_vec(answers).expect("they are texts"));
        files.extend(answers.map(|answers| (preprocessing::ANSWERS.as_ref(), answers)));
        // Adapters such as LoRA are merged, since the description does not have them.
        weights::save(&self.clone().without_teacher().materialize(), None, &files, folder.as_ref())
    }
}

impl<V: VisionEncoder + Part, T: TextEncoder + Part, F: Fusion + Part> Save for Vlp<V, T, F> {
    fn save(&self, folder: impl AsRef<Path>, preprocessing: &Preprocessing) -> Result<()> {
        Task::new(self.clone(), &mut Init::new(&vlm_core::host(), 0)).save(folder, preprocessing)
    }
}
