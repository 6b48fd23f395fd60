//! `config.json`.

use std::path::PathBuf;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Family, find, shared_keys};
use crate::settings::{EncoderConfig, Size, read_config, with_defaults};
use crate::weights::{Checkpoint, KeyMap};
use crate::{Error, Result, Towers};

/// A checkpoint's family, and the settings of the towers that it has.
pub(crate) struct ModelConfig {
    pub path: PathBuf,
    pub family: &'static dyn Family,
    pub vision: Option<VisionConfig>,
    pub text: Option<TextConfig>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct VisionConfig {
    pub image_size: Size<8192>,
    pub patch_size: Size<8192>,
    pub vision_use_head: Option<bool>,
    #[serde(flatten)]
    pub encoder: EncoderConfig,
}

#[derive(Debug, Deserialize)]
pub(crate) struct TextConfig {
    pub vocab_size: Size,
    pub max_position_embeddings: Size,
    pub projection_size: Option<Size>,
    #[serde(flatten)]
    pub encoder: EncoderConfig,
}

impl ModelConfig {
    pub fn read(path: PathBuf) -> Result<Self> {
        let (whole, model_type) = read_config(&path)?;
        Self::parse(path, &whole, model_type)
    }

    /// SigLIP B/16, which is its family's defaults.
    pub fn siglip() -> Result<Self> {
        Self::parse(PathBuf::new(), &json!({}), "siglip".into())
    }

    pub fn check_has(&self, towers: Towers) -> Result<()> {
        let lacking = match towers {
            Towers::Image if self.vision.is_none() => "pictures",
            Towers::Text if self.text.is_none() => "texts",
            _ => return Ok(()),
        };
        Err(Error::content(&self.path, format!("the model has no tower for {lacking}; choose one that has both")))
    }

    /// Drops the tower that is not wanted, and gives parts of the names of the tensors that then go unused.
    pub fn keep_only(&mut self, towers: Towers) -> &'static [&'static str] {
        match towers {
            Towers::Image if self.text.take().is_some() => &["text_model.", "text_projection.", "logit_"],
            Towers::Text if self.vision.take().is_some() => &["vision_model.", "visual_projection.", "logit_"],
            _ => &[],
        }
    }

    fn parse(path: PathBuf, whole: &Value, model_type: String) -> Result<Self> {
        let Some((family, kind)) = find(&model_type) else {
            return Err(Error::UnsupportedModel {
                model_type,
                path,
                supported: "a CLIP, SigLIP or fixed-resolution SigLIP 2 model",
            });
        };

        let defaults = family.defaults();
        let mut config = Self { path, family, vision: None, text: None };
        match kind {
            "_vision_model" => config.vision = Some(with_defaults(&config.path, defaults.vision, whole)?),
            "_text_model" => config.text = Some(with_defaults(&config.path, defaults.text, whole)?),
            _ => {
                let projection = defaults
                    .projection_dim
                    .map(|default| whole.get("projection_dim").cloned().unwrap_or(default.into()));
                config.vision = Some(config.section(whole, "vision_config", defaults.vision, projection.as_ref())?);
                config.text = Some(config.section(whole, "text_config", defaults.text, projection.as_ref())?);
            }
        }
        Ok(config)
    }

    fn section<T: DeserializeOwned>(
        &self,
        whole: &Value,
        name: &str,
        defaults: Value,
        projection: Option<&Value>,
    ) -> Result<T> {
        // Early files hold the settings that count under `NAME_dict`.
        let legacy = &whole[format!("{name}_dict")];
        let mut section = if legacy.is_null() { whole[name].clone() } else { legacy.clone() };
        if let (Some(projection), Value::Null | Value::Object(_)) = (projection, &section) {
            section["projection_dim"] = projection.clone();
        }
        with_defaults(&self.path, defaults, &section)
    }

    /// Settles what a lone tower's config leaves open, and gives the checkpoint's key map.
    pub fn fit_to(&mut self, checkpoint: &Checkpoint) -> KeyMap {
        let (mut keys, shared) = (self.family.keys(), shared_keys());
        keys.renames.extend(shared.renames);
        keys.ignored.extend(shared.ignored);
        let (encoder, prefix) = match (&mut self.vision, &mut self.text) {
            (Some(vision), None) => (&mut vision.encoder, "vision_model."),
            (None, Some(text)) => (&mut text.encoder, "text_model."),
            _ => return keys,
        };
        if !checkpoint.names().any(|name| name.ends_with("_projection.weight")) {
            encoder.projection_dim = None;
        }
        if !checkpoint.names().any(|name| name.starts_with(prefix)) {
            keys.renames.push((prefix, ""));
        }
        keys
    }
}
