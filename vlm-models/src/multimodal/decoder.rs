//! The language models: Llama, Qwen2 and Qwen3.

use serde::Deserialize;
use serde_json::{Value, json};
use vlm_core::layers::{NormSpan, TransformerConfig};
use vlm_core::ops::Activation;
use vlm_encoders::LanguageModelConfig;

use crate::settings::{Size, activation};
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{Error, Result};

pub(super) struct Decoder {
    pub config: LanguageModelConfig,
    pub is_tied: bool,
}

#[derive(Deserialize)]
struct Settings {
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

impl Decoder {
    /// Reads `text_config`, which is of the type `assumed` unless it says otherwise.
    pub fn read(source: &Source, assumed: &str) -> Result<Self> {
        let model_type = source.config["text_config"]["model_type"].as_str().unwrap_or(assumed);
        let (vocabulary, hidden_width, context, head_width) = match model_type {
            "llama" => (32000, 11008, 2048, None),
            "qwen2" => (151936, 22016, 32768, None),
            "qwen3" => (151936, 22016, 32768, Some(128)),
            other => return Err(source.unsupported_part(other, "a Llama, Qwen2 or Qwen3 language model")),
        };
        let defaults = json!({
            "vocab_size": vocabulary, "hidden_size": 4096, "intermediate_size": hidden_width, "head_dim": head_width,
            "num_hidden_layers": 32, "num_attention_heads": 32, "hidden_act": "silu", "max_position_embeddings": context,
            "rms_norm_eps": 1e-6, "rope_theta": 1e4,
            "attention_bias": false, "use_sliding_window": false, "tie_word_embeddings": false,
        });
        let settings: Settings = source.section("text_config", defaults)?;
        let config = settings.config(model_type).map_err(Error::settings(&source.path))?;
        Ok(Self { config, is_tied: settings.tie_word_embeddings })
    }
}

impl Settings {
    fn config(&self, model_type: &str) -> Result<LanguageModelConfig, &'static str> {
        // Dynamic scaling begins past the context, where no prompt is let.
        let is_scaled = |rope: &Value| {
            let kinds = ["rope_type", "type"].map(|key| rope[key].as_str());
            kinds.iter().flatten().any(|kind| !["default", "dynamic"].contains(kind))
        };
        let mut ropes = self.rope_parameters.iter().chain(&self.rope_scaling);
        if ropes.clone().any(is_scaled) || self.use_sliding_window || self.attention_bias {
            return Err("scaled rotary positions, sliding windows and `attention_bias` are not supported");
        }
        let mut transformer =
            TransformerConfig::decoder(self.hidden_size.0, self.num_attention_heads.0, self.num_hidden_layers.0);
        transformer.block = transformer
            .block
            .with_activation(self.hidden_act)
            .with_norm_epsilon(self.rms_norm_eps)
            .with_query_key_value_bias(model_type == "qwen2")
            .with_query_key_norm((model_type == "qwen3").then_some(NormSpan::Head))
            .with_key_value_heads(self.num_key_value_heads.map(|heads| heads.0))
            .with_head_width(self.head_dim.map(|width| width.0))
            .with_rotary_base(ropes.find_map(|rope| rope["rope_theta"].as_f64()).or(Some(self.rope_theta)));
        transformer.block.hidden_width = self.intermediate_size.0;
        Ok(LanguageModelConfig::new(self.vocab_size.0, self.max_position_embeddings.0, transformer))
    }
}

pub(super) fn keys() -> KeyMap {
    KeyMap::from(vec![
        ("words", "embed_tokens.weight"),
        ("transformer.output_norm.", "norm."),
        ("transformer.blocks.", "layers."),
        ("attention.norm.", "input_layernorm."),
        ("attention.sublayer.query.", "self_attn.q_proj."),
        ("attention.sublayer.key.", "self_attn.k_proj."),
        ("attention.sublayer.value.", "self_attn.v_proj."),
        ("attention.sublayer.output.", "self_attn.o_proj."),
        ("attention.sublayer.query_norm.", "self_attn.q_norm."),
        ("attention.sublayer.key_norm.", "self_attn.k_norm."),
        ("feed_forward.norm.", "post_attention_layernorm."),
        ("feed_forward.sublayer.gate.", "mlp.gate_proj."),
        ("feed_forward.sublayer.up.", "mlp.up_proj."),
        ("feed_forward.sublayer.down.", "mlp.down_proj."),
    ])
}
