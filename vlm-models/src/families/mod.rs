//! The families of dual encoders.

mod clip;
mod config;
mod siglip;

use std::path::PathBuf;

use serde_json::Value;
use vlm_core::Init;
use vlm_core::layers::Similarity;
use vlm_data::text::{Cleanup, PadTo, Tokenizer};
use vlm_encoders::{PatchEncoder, PatchEncoderConfig, TextTransformer};
use vlm_fusion::Tower;

pub(crate) use config::{ModelConfig, TextConfig, VisionConfig};
pub(crate) use siglip::Siglip;

use crate::weights::KeyMap;
use crate::{ModelFiles, Result, image_settings};

static FAMILIES: [&dyn Family; 2] = [&clip::Clip, &Siglip];

/// The family of a `model_type`, and the ending that names a lone tower.
pub(crate) fn find(model_type: &str) -> Option<(&'static dyn Family, &str)> {
    FAMILIES.iter().find_map(|&family| match model_type.strip_prefix(family.model_type())? {
        kind @ ("" | "_vision_model" | "_text_model") => Some((family, kind)),
        _ => None,
    })
}

/// What sets one family apart.
pub(crate) trait Family: Sync {
    /// The `model_type` of a checkpoint with both towers.
    fn model_type(&self) -> &'static str;

    /// What transformers assumes for keys that a file leaves out.
    fn defaults(&self) -> Defaults;

    fn patch_encoder(&self, config: &VisionConfig) -> PatchEncoderConfig;

    fn vision_tower(&self, config: &VisionConfig, init: &mut Init) -> vlm_core::Result<Tower<PatchEncoder>>;

    fn text_tower(&self, config: &TextConfig, init: &mut Init) -> vlm_core::Result<Tower<TextTransformer>>;

    fn similarity(&self, init: &Init) -> Similarity;

    /// Keys of its own. They apply before [`shared_keys`].
    fn keys(&self) -> KeyMap;

    fn tokenization(&self, files: &ModelFiles) -> Result<Tokenization>;
}

pub(crate) struct Defaults {
    pub vision: Value,
    pub text: Value,
    pub image_processor: image_settings::Defaults,
    /// The width that both towers project to, in a family that has one setting for it.
    pub projection_dim: Option<u32>,
}

pub(crate) struct Tokenization {
    pub cleanup: Cleanup,
    pub tokenizer: Tokenizer,
    pub pad_to: PadTo,
    /// The files that these came from.
    pub files: Vec<PathBuf>,
}

/// The names that the families have in common.
pub(crate) fn shared_keys() -> KeyMap {
    let renames = vec![
        ("vision.encoder.patches.", "vision_model.embeddings.patch_embedding."),
        ("vision.encoder.positions", "vision_model.embeddings.position_embedding.weight"),
        ("vision.encoder.transformer.output_norm.", "vision_model.post_layernorm."),
        ("vision.encoder.transformer.blocks.", "vision_model.encoder.layers."),
        ("text.encoder.words", "text_model.embeddings.token_embedding.weight"),
        ("text.encoder.positions", "text_model.embeddings.position_embedding.weight"),
        ("text.encoder.transformer.output_norm.", "text_model.final_layer_norm."),
        ("text.encoder.transformer.blocks.", "text_model.encoder.layers."),
        ("attention.norm.", "layer_norm1."),
        ("attention.sublayer.query.", "self_attn.q_proj."),
        ("attention.sublayer.key.", "self_attn.k_proj."),
        ("attention.sublayer.value.", "self_attn.v_proj."),
        ("attention.sublayer.output.", "self_attn.out_proj."),
        ("feed_forward.norm.", "layer_norm2."),
        ("feed_forward.sublayer.up.", "mlp.fc1."),
        ("feed_forward.sublayer.down.", "mlp.fc2."),
        ("similarity.log_scale", "logit_scale"),
        ("similarity.bias", "logit_bias"),
    ];
    KeyMap { renames, ignored: vec!["embeddings.position_ids"], ..KeyMap::default() }
}
