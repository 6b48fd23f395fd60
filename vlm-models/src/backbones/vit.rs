//! ViT and DINOv2, and the vision encoders of the dual encoders.

use burn::tensor::Device;
use serde::Deserialize;
use serde_json::{Value, json};
use vlm_core::ops::Activation;
use vlm_data::picture::ImageProcessor;
use vlm_encoders::{PatchEncoder, PatchEncoderConfig};

use super::{BERT_LAYERS, FromPretrained, Source};
use crate::image_settings::{self, Defaults};
use crate::settings::{EncoderConfig, Size, with_defaults};
use crate::weights::KeyMap;
use crate::{ModelFiles, Pretrained, Result, Towers};

#[derive(Deserialize)]
struct Settings {
    image_size: Size<8192>,
    patch_size: Size<8192>,
    num_channels: Size,
    qkv_bias: bool,
    #[serde(flatten)]
    encoder: EncoderConfig,
}

#[derive(Deserialize)]
struct Dinov2Settings {
    mlp_ratio: f64,
    layerscale_value: f32,
    use_swiglu_ffn: bool,
    use_mask_token: bool,
}

/// Loads ViT and DINOv2, and the encoder of CLIP's or SigLIP's tower for pictures.
impl FromPretrained for PatchEncoder {
    type Processor = ImageProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, ImageProcessor)> {
        let source = Source::open(files)?;
        let (config, keys, prefix, images) = match source.model_type.as_str() {
            "vit" => (config(&source, &source.config, [224, 16], 1e-12)?, keys(&VIT_NAMES), "vit.", Defaults::Vit),
            "dinov2" => {
                let config = dinov2(&source)?;
                let names = if config.transformer.block.gated { GATED_NAMES } else { PLAIN_NAMES };
                (config, keys(&[&DINOV2_NAMES[..], &names].concat()), "dinov2.", Defaults::Clip)
            }
            _ if source.is_dual_encoder() => return Ok(Pretrained::load(files, Towers::Image, device)?.into_vision()),
            _ => return Err(source.unsupported("a ViT, DINOv2, CLIP or SigLIP model")),
        };
        let (processor, _) = image_settings::read(files, images)?;
        Ok((source.load(files, |init| config.init(init), keys, prefix, device)?, processor))
    }
}

/// From ViT's keys in `given`, for a family with these defaults.
pub(crate) fn config(
    source: &Source,
    given: &Value,
    [image_size, patch_size]: [usize; 2],
    epsilon: f64,
) -> Result<PatchEncoderConfig> {
    let defaults = json!({
        "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
        "hidden_act": "gelu", "layer_norm_eps": epsilon, "qkv_bias": true,
        "image_size": image_size, "patch_size": patch_size, "num_channels": 3,
    });
    let settings: Settings = with_defaults(&source.path, defaults, given)?;
    let mut transformer = settings.encoder.transformer();
    transformer.block.query_key_value_bias = settings.qkv_bias;
    Ok(PatchEncoderConfig::new(settings.image_size.0, settings.patch_size.0, transformer)
        .with_channels(settings.num_channels.0))
}

fn dinov2(source: &Source) -> Result<PatchEncoderConfig> {
    let settings: Dinov2Settings = source
        .settings(json!({"mlp_ratio": 4, "layerscale_value": 1.0, "use_swiglu_ffn": false, "use_mask_token": true}))?;
    let mut config = config(source, &source.config, [224, 14], 1e-6)?.with_mask_token(settings.use_mask_token);
    let block = &mut config.transformer.block;
    block.layer_scale = Some(settings.layerscale_value);
    block.hidden_width = (block.width as f64 * settings.mlp_ratio) as u32 as usize;
    if settings.use_swiglu_ffn {
        (block.gated, block.activation) = (true, Activation::Silu);
        block.hidden_width = (block.hidden_width * 2 / 3).next_multiple_of(8);
    }
    Ok(config)
}

pub(crate) const VIT_NAMES: [(&str, &str); 2] =
    [("attention.norm.", "layernorm_before."), ("feed_forward.norm.", "layernorm_after.")];
/// The three projections as one tensor.
pub(crate) const QKV: [(&[&str], &str); 2] = [
    (&["query.weight", "key.weight", "value.weight"], "qkv.weight"),
    (&["query.bias", "key.bias", "value.bias"], "qkv.bias"),
];
const DINOV2_NAMES: [(&str, &str); 4] = [
    ("attention.norm.", "norm1."),
    ("feed_forward.norm.", "norm2."),
    ("attention.sublayer.output.gain", "layer_scale1.lambda1"),
    ("feed_forward.sublayer.down.gain", "layer_scale2.lambda1"),
];
const PLAIN_NAMES: [(&str, &str); 2] =
    [("feed_forward.sublayer.up.", "mlp.fc1."), ("feed_forward.sublayer.down.", "mlp.fc2.")];
const GATED_NAMES: [(&str, &str); 2] =
    [("feed_forward.sublayer.down.", "mlp.weights_out."), ("feed_forward.sublayer.", "mlp.")];

pub(crate) fn keys(own: &[(&'static str, &'static str)]) -> KeyMap {
    let shared = [
        ("attention.sublayer.", "attention.attention."),
        ("patches.", "embeddings.patch_embeddings.projection."),
        ("class_token", "embeddings.cls_token"),
        ("mask_token", "embeddings.mask_token"),
        ("positions", "embeddings.position_embeddings"),
        ("transformer.output_norm.", "layernorm."),
    ];
    KeyMap {
        renames: [own, &BERT_LAYERS, &shared].concat(),
        stacks: vec![
            (&["gate.weight", "up.weight"], "weights_in.weight"),
            (&["gate.bias", "up.bias"], "weights_in.bias"),
        ],
        // A ViT has a mask token only if it was saved for masked modelling.
        ignored: vec!["pooler.", "embeddings.mask_token"],
        ..KeyMap::default()
    }
}
