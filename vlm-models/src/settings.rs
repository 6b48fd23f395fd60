//! Reading transformers' settings.

use std::path::Path;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use vlm_core::layers::{BlockConfig, TransformerConfig};
use vlm_core::ops::Activation;
use vlm_data::files::read_json;

use crate::{Error, Result};

/// Reads the settings `given` in `path`, taking from `defaults` those that are left out or null.
pub(crate) fn with_defaults<T: DeserializeOwned>(path: &Path, mut defaults: Value, given: &Value) -> Result<T> {
    if !given.is_object() && !given.is_null() {
        return Err(Error::settings(path)(format!("{given} stands where an object of settings belongs")));
    }
    // One at a time, so that an error can name its key.
    for (key, value) in given.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        defaults[key] = value.clone();
        T::deserialize(&defaults).map_err(|cause| Error::settings(path)(format!("`{key}` is invalid: {cause}")))?;
    }
    T::deserialize(&defaults).map_err(Error::settings(path))
}

/// A `config.json`, and its `model_type`.
pub(crate) fn read_config(path: &Path) -> Result<(Value, String)> {
    let config = Value::Object(read_json(path)?);
    let model_type = config["model_type"].as_str().map(Into::into);
    Ok((
        config,
        model_type
            .ok_or_else(|| Error::content(path, "has no `model_type`; use a checkpoint in transformers' format"))?,
    ))
}

/// A token's text in `tokenizer_config.json`, where it stands alone or within an object.
pub(crate) fn token_text(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

/// The keys by which most families describe a transformer.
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

pub(crate) fn activation<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Activation, D::Error> {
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
