use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use vlm_adapters::ProjectorConfig;
use vlm_core::Init;
use vlm_core::layers::TransformerConfig;
use vlm_core::ops::Activation;
use vlm_encoders::{LanguageModelConfig, PatchEncoderConfig};

use super::Multimodal;
use crate::families::{self, Family, VisionConfig};
use crate::settings::{Size, activation, read_config, with_defaults};
use crate::{Error, Result};

/// `config.json`, as the settings of shared parts.
pub(super) struct Config {
    pub path: PathBuf,
    pub is_tiled: bool,
    pub vision_family: &'static dyn Family,
    pub vision: PatchEncoderConfig,
    /// How many of the vision encoder's blocks are run, if its own output is not what is read.
    pub feature_depth: Option<usize>,
    connector: ProjectorConfig,
    language: LanguageModelConfig,
    pub is_tied: bool,
    pub placeholder: u32,
}

#[derive(Deserialize)]
struct Settings {
    image_token_id: Option<u32>,
    image_token_index: u32,
    tie_word_embeddings: Option<bool>,
    scale_factor: Size<64>,
    vision_feature_layer: i32,
    vision_feature_select_strategy: String,
    multimodal_projector_bias: bool,
    #[serde(deserialize_with = "activation")]
    projector_hidden_act: Activation,
}

#[derive(Deserialize)]
struct Decoder {
    model_type: String,
    vocab_size: Size,
    hidden_size: Size,
    intermediate_size: Size,
    num_hidden_layers: Size<1024>,
    num_attention_heads: Size,
    num_key_value_heads: Option<Size>,
    head_dim: Option<Size>,
    #[serde(deserialize_with = "activation")]
    hidden_act: Activation,
    max_position_embeddings: Size,
    rms_norm_eps: f64,
    rope_theta: f64,
    rope_parameters: Option<Value>,
    rope_scaling: Option<Value>,
    attention_bias: bool,
    use_sliding_window: bool,
    tie_word_embeddings: bool,
}

impl Config {
    pub fn read(path: PathBuf) -> Result<Self> {
        let (whole, model_type) = read_config(&path)?;
        let unsupported = |model_type: &str, supported| Error::UnsupportedModel {
            path: path.clone(),
            model_type: model_type.into(),
            supported,
        };
        let is_tiled = match model_type.as_str() {
            "idefics3" | "smolvlm" => true,
            "llava" => false,
            other => return Err(unsupported(other, "a SmolVLM, Idefics3 or LLaVA-1.5 model")),
        };
        let defaults = json!({
            "image_token_index": if is_tiled { 128257 } else { 32000 }, "scale_factor": if is_tiled { 2 } else { 1 },
            "vision_feature_layer": -2, "vision_feature_select_strategy": "default",
            "multimodal_projector_bias": !is_tiled, "projector_hidden_act": "gelu",
        });
        let settings: Settings = with_defaults(&path, defaults, &whole)?;

        let vision_type =
            if is_tiled { "siglip" } else { whole["vision_config"]["model_type"].as_str().unwrap_or("clip") };
        let (vision_family, _) =
            families::find(vision_type).ok_or_else(|| unsupported(vision_type, "a CLIP or SigLIP vision encoder"))?;
        let mut vision_defaults = vision_family.defaults().vision;
        if is_tiled {
            let sizes = [("hidden_size", 1152), ("num_attention_heads", 16), ("patch_size", 32)];
            sizes.into_iter().for_each(|(key, size)| vision_defaults[key] = size.into());
        }
        let vision = vision_family.patch_encoder(&with_defaults::<VisionConfig>(
            &path,
            vision_defaults,
            &whole["vision_config"],
        )?);
        if !is_tiled && (settings.vision_feature_select_strategy == "default") != vision.class_token {
            return Err(Error::settings(&path)("`vision_feature_select_strategy` must keep exactly the patches"));
        }
        let layer = settings.vision_feature_layer as isize;
        let feature_depth =
            if layer < 0 { (vision.transformer.depth + 1).wrapping_add_signed(layer) } else { layer as usize };

        let decoder = Decoder::read(&path, &whole["text_config"])?;
        if !["llama", "qwen2"].contains(&decoder.model_type.as_str()) {
            return Err(unsupported(&decoder.model_type, "a Llama or Qwen2 language model"));
        }
        let connector = ProjectorConfig::new(vision.transformer.block.width, decoder.hidden_size.0)
            .with_depth(if is_tiled { 1 } else { 2 })
            .with_activation(settings.projector_hidden_act)
            .with_bias(settings.multimodal_projector_bias)
            .with_shuffle(settings.scale_factor.0);
        Ok(Self {
            is_tiled,
            vision_family,
            vision,
            feature_depth: (!is_tiled).then_some(feature_depth),
            connector,
            language: decoder.language_model().map_err(Error::settings(&path))?,
            is_tied: settings.tie_word_embeddings == Some(true) || decoder.tie_word_embeddings,
            placeholder: settings.image_token_id.unwrap_or(settings.image_token_index),
            path,
        })
    }

    pub fn assemble(&self, init: &mut Init) -> vlm_core::Result<Multimodal> {
        Ok(Multimodal {
            vision: self.vision.init(init)?,
            connector: self.connector.init(init)?,
            language: self.language.init(init)?,
        })
    }
}

impl Decoder {
    fn read(path: &std::path::Path, given: &Value) -> Result<Self> {
        let mut defaults = json!({
            "model_type": "llama", "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
            "num_hidden_layers": 32, "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": 2048,
            "rms_norm_eps": 1e-6, "rope_theta": 1e4,
            "attention_bias": false, "use_sliding_window": false, "tie_word_embeddings": false,
        });

        if given["model_type"] == "qwen2" {
            let sizes = [("vocab_size", 151936), ("intermediate_size", 22016), ("max_position_embeddings", 32768)];
            sizes.into_iter().for_each(|(key, size)| defaults[key] = size.into());
        }
        with_defaults(path, defaults, given)
    }

    fn language_model(&self) -> Result<LanguageModelConfig, &'static str> {
        let is_scaled = |rope: &Value| {
            ["rope_type", "type"].iter().any(|&key| rope[key].as_str().is_some_and(|kind| kind != "default"))
        };
        if self.rope_parameters.iter().chain(&self.rope_scaling).any(is_scaled)
            || self.use_sliding_window
            || self.attention_bias
        {
            return Err("scaled rotary positions, sliding windows and `attention_bias` are not supported");
        }
        let mut transformer =
            TransformerConfig::decoder(self.hidden_size.0, self.num_attention_heads.0, self.num_hidden_layers.0);
        transformer.block = transformer
            .block
            .with_activation(self.hidden_act)
            .with_norm_epsilon(self.rms_norm_eps)
            .with_query_key_value_bias(self.model_type == "qwen2")
            .with_key_value_heads(self.num_key_value_heads.map(|heads| heads.0))
            .with_head_width(self.head_dim.map(|width| width.0))
            .with_rotary_base(
                self.rope_parameters.as_ref().and_then(|rope| rope["rope_theta"].as_f64()).or(Some(self.rope_theta)),
            );
        transformer.block.hidden_width = self.intermediate_size.0;
        Ok(LanguageModelConfig::new(self.vocab_size.0, self.max_position_embeddings.0, transformer))
    }
}
