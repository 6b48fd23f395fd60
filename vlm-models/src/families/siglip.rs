//! SigLIP, with its multilingual form and fixed-resolution SigLIP 2, which differ only in their tokenizers.

use serde::Deserialize;
use serde_json::{Value, json};
use vlm_core::Init;
use vlm_core::layers::{PoolingConfig, Similarity};
use vlm_data::files::read_json;
use vlm_data::text::{Cleanup, PadTo, Tokenizer};
use vlm_encoders::{PatchEncoder, PatchEncoderConfig, TextTransformer, TextTransformerConfig};
use vlm_fusion::{ReadoutConfig, Tower};

use super::{Defaults, Family, TextConfig, Tokenization, VisionConfig};
use crate::settings::token_text;
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Result, image_settings};

pub(crate) struct Siglip;

/// `tokenizer_config.json`.
#[derive(Default, Deserialize)]
struct TokenizerSettings {
    do_lower_case: Option<bool>,
    #[serde(default)]
    pad_token: Value,
}

impl Family for Siglip {
    fn model_type(&self) -> &'static str {
        "siglip"
    }

    fn defaults(&self) -> Defaults {
        let both = json!({
            "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
            "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6,
            "image_size": 224, "patch_size": 16,
            "vocab_size": 32000, "max_position_embeddings": 64,
        });
        let image_processor = image_settings::Defaults::Siglip;
        Defaults { vision: both.clone(), text: both, image_processor, projection_dim: None }
    }

    fn patch_encoder(&self, config: &VisionConfig) -> PatchEncoderConfig {
        PatchEncoderConfig::new(config.image_size.0, config.patch_size.0, config.encoder.transformer())
            .with_class_token(false)
    }

    fn vision_tower(&self, config: &VisionConfig, init: &mut Init) -> vlm_core::Result<Tower<PatchEncoder>> {
        if config.vision_use_head == Some(false) {
            let problem = "is false, so the model gives no vector for a picture".into();
            return Err(vlm_core::Error::Config { field: "vision_use_head", problem });
        }
        let encoder = self.patch_encoder(config);
        let pooling = PoolingConfig::Attention(encoder.transformer.block.clone());
        let readout = ReadoutConfig::new(pooling);
        Tower::over_vision(encoder.init(init)?, &readout, init)
    }

    fn text_tower(&self, config: &TextConfig, init: &mut Init) -> vlm_core::Result<Tower<TextTransformer>> {
        let transformer = config.encoder.transformer();
        let width = config.projection_size.map_or(transformer.block.width, |width| width.0);
        let encoder = TextTransformerConfig::new(config.vocab_size.0, config.max_position_embeddings.0, transformer);
        let readout =
            ReadoutConfig::new(PoolingConfig::EndToken).with_projection(Some(width)).with_projection_bias(true);
        Tower::over_text(encoder.init(init)?, &readout, init)
    }

    fn similarity(&self, init: &Init) -> Similarity {
        Similarity::for_sigmoid(init)
    }

    fn keys(&self) -> KeyMap {
        KeyMap {
            renames: vec![
                ("vision.readout.pooling.probe.query", "vision_model.head.probe"),
                ("vision.readout.pooling.probe.attention.output.", "vision_model.head.attention.out_proj."),
                ("vision.readout.pooling.probe.feed_forward.norm.", "vision_model.head.layernorm."),
                ("vision.readout.pooling.probe.", "vision_model.head."),
                ("text.readout.projection.", "text_model.head."),
            ],
            stacks: vec![
                (&["query.weight", "key.weight", "value.weight"], "in_proj_weight"),
                (&["query.bias", "key.bias", "value.bias"], "in_proj_bias"),
            ],
            ..KeyMap::default()
        }
    }

    fn tokenization(&self, files: &ModelFiles) -> Result<Tokenization> {
        let path = files.get_any(&["tokenizer.json", "spiece.model"])?;
        let tokenizer = if path.ends_with("spiece.model") {
            Tokenizer::from_sentencepiece(&path)
        } else {
            Tokenizer::from_converted_sentencepiece(&path)
        }?;
        let settings_path = files.find_any(&["tokenizer_config.json"])?;
        let settings: TokenizerSettings = settings_path.as_deref().map(read_json).transpose()?.unwrap_or_default();

        // SigLIP 2 has Gemma's vocabulary, and was trained with its punctuation left in.
        let is_gemma = tokenizer.id("<eos>").is_some();
        let cleanup = Cleanup { lowercase: settings.do_lower_case.unwrap_or(true), words_only: !is_gemma };
        let pad = token_text(&settings.pad_token).unwrap_or(if is_gemma { "<pad>" } else { "</s>" });
        let pad =
            tokenizer.id(pad).ok_or_else(|| Error::settings(&path)(format!("the padding token {pad} is missing")))?;
        // transformers reads only this one, so a saved model needs it too.
        let pieces = if is_gemma { None } else { files.find("spiece.model")? };
        Ok(Tokenization {
            cleanup,
            tokenizer,
            pad_to: PadTo::MaxLength(pad),
            files: settings_path.into_iter().chain(pieces).chain([path]).collect(),
        })
    }
}
