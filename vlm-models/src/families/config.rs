//! `config.json`.

use std::path::PathBuf;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use vlm_core::layers::{BlockConfig, TransformerConfig};
use vlm_core::ops::Activation;
use vlm_data::files::read_json;

use super::{FAMILIES, Family, shared_keys};
use crate::settings::with_defaults;
use crate::weights::{Checkpoint, KeyMap};
use crate::{Error, Result};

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

#[derive(Debug, Deserialize)]
pub(crate) struct EncoderConfig {
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: Size<1024>,
    num_attention_heads: Size,
    #[serde(deserialize_with = "activation")]
    hidden_act: Activation,
    layer_norm_eps: f64,
    pub projection_dim: Option<Size>,
}

impl EncoderConfig {
    pub fn transformer(&self) -> TransformerConfig {
        let block = BlockConfig::new(self.hidden_size.0, self.num_attention_heads.0, self.intermediate_size.0)
            .with_activation(self.hidden_act)
            .with_norm_epsilon(self.layer_norm_eps);
        TransformerConfig::new(block, self.num_hidden_layers.0)
    }
}

/// A size from 1 to `MAX`, so that a damaged config cannot ask for unbounded work.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Size<const MAX: usize = { 1 << 24 }>(pub usize);

impl<'de, const MAX: usize> Deserialize<'de> for Size<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match usize::deserialize(deserializer)? {
            size if (1..=MAX).contains(&size) => Ok(Self(size)),
            size => Err(D::Error::custom(format!("{size} is not between 1 and {MAX}"))),
        }
    }
}

fn activation<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Activation, D::Error> {
    match String::deserialize(deserializer)?.as_str() {
        "gelu" | "gelu_python" => Ok(Activation::Gelu),
        "gelu_pytorch_tanh" | "gelu_python_tanh" | "gelu_new" | "gelu_fast" | "gelu_accurate" => {
            Ok(Activation::GeluTanh)
        }
        "quick_gelu" => Ok(Activation::QuickGelu),
        "relu" => Ok(Activation::Relu),
        "silu" | "swish" => Ok(Activation::Silu),
        other => Err(D::Error::custom(format!("the activation {other:?} is not supported"))),
    }
}

impl ModelConfig {
    pub fn read(path: PathBuf) -> Result<Self> {
        let whole = Value::Object(read_json(&path)?);
        let Some(model_type) = whole["model_type"].as_str() else {
            return Err(Error::content(&path, "has no `model_type`; use a checkpoint in transformers' format"));
        };
        let family = FAMILIES.iter().find_map(|&family| match model_type.strip_prefix(family.model_type())? {
            kind @ ("" | "_vision_model" | "_text_model") => Some((family, kind)),
            _ => None,
        });
        let Some((family, kind)) = family else {
            return Err(Error::UnsupportedModel { model_type: model_type.into(), path });
        };

        let defaults = family.defaults();
        let mut config = Self { path, family, vision: None, text: None };
        match kind {
            "_vision_model" => config.vision = Some(with_defaults(&config.path, defaults.vision, &whole)?),
            "_text_model" => config.text = Some(with_defaults(&config.path, defaults.text, &whole)?),
            _ => {
                let projection = defaults
                    .projection_dim
                    .map(|default| whole.get("projection_dim").cloned().unwrap_or(default.into()));
                config.vision = Some(config.section(&whole, "vision_config", defaults.vision, projection.as_ref())?);
                config.text = Some(config.section(&whole, "text_config", defaults.text, projection.as_ref())?);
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
