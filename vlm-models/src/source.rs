use std::collections::BTreeMap;
use std::path::PathBuf;

use burn::module::Module;
use burn::tensor::Device;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use vlm_core::Init;

use crate::settings::{read_config, with_defaults};
use crate::weights::{self, Checkpoint, KeyMap};
use crate::{Error, ModelFiles, Result};

/// A checkpoint's config, as it was read.
pub(crate) struct Source {
    pub path: PathBuf,
    pub config: Value,
    pub model_type: String,
}

impl Source {
    pub fn open(files: &ModelFiles) -> Result<Self> {
        let path = files.get("config.json")?;
        read_config(&path).map(|(config, model_type)| Self { path, config, model_type })
    }

    pub fn is_dual_encoder(&self) -> bool {
        crate::families::find(&self.model_type).is_some()
    }

    pub fn unsupported(&self, supported: &'static str) -> Error {
        self.unsupported_part(&self.model_type, supported)
    }

    pub fn unsupported_part(&self, model_type: &str, supported: &'static str) -> Error {
        Error::UnsupportedModel { path: self.path.clone(), model_type: model_type.into(), supported }
    }

    pub fn settings<T: DeserializeOwned>(&self, defaults: Value) -> Result<T> {
        with_defaults(&self.path, defaults, &self.config)
    }

    /// The settings under the key `name`.
    pub fn section<T: DeserializeOwned>(&self, name: &str, defaults: Value) -> Result<T> {
        with_defaults(&self.path, defaults, &self.config[name])
    }

    /// The names of a head's outputs.
    pub fn labels(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Settings {
            id2label: BTreeMap<usize, String>,
        }

        let Settings { id2label } = self.settings(json!({"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}))?;
        if !id2label.keys().copied().eq(0..id2label.len()) {
            return Err(Error::settings(&self.path)("`id2label` must number the classes from 0"));
        }
        Ok(id2label.into_values().collect())
    }

    /// Builds a module and gives it its weights. A checkpoint with a head has them under `prefix`.
    pub fn load<M: Module>(
        &self,
        files: &ModelFiles,
        build: impl FnOnce(&mut Init) -> vlm_core::Result<M>,
        mut keys: KeyMap,
        prefix: &'static str,
        device: &Device,
    ) -> Result<M> {
        let module = build(&mut Init::new(device, 0)).map_err(Error::settings(&self.path))?;
        let checkpoint = Checkpoint::open(files)?;
        if !prefix.is_empty() && checkpoint.names().any(|name| name.starts_with(prefix)) {
            keys.prefix = prefix;
        }
        let (module, _) = weights::load(module, &checkpoint, &keys)?;
        files.remember();
        Ok(module)
    }
}
