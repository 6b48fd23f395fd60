//! BLIP, for questions, captions or retrieval.

use serde::Deserialize;
use serde_json::json;
use vlm_core::Spec;
use vlm_core::layers::PoolingConfig;
use vlm_encoders::{PatchEncoderConfig, TextTransformerConfig};
use vlm_fusion::{CrossAttentionConfig, DualEncoderConfig, HybridConfig, ReadoutConfig};
use vlm_objectives::{CaptioningConfig, ContrastiveConfig, MatchingConfig, ReplyDecoderConfig};

use super::{Family, Import, split};
use crate::backbones::{bert, vit};
use crate::composed::{around, spec};
use crate::image_settings::{self, Defaults};
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Preprocessing, Result};

const DECODER: &str = "text_decoder.bert.";

pub(super) struct Blip;

#[derive(Deserialize)]
struct TextSettings {
    bos_token_id: u32,
}

fn encoders(source: &Source) -> Result<(PatchEncoderConfig, TextTransformerConfig)> {
    let text =
        bert::config(source, &source.config["text_config"], json!({"vocab_size": 30524, "num_attention_heads": 8}))?;
    Ok((vit::config(source, &source.config["vision_config"], [384, 16], 1e-5)?, text.with_segments(None)))
}

impl Family for Blip {
    fn preprocessing(&self, source: &Source, files: &ModelFiles) -> Result<Preprocessing> {
        let ((vision, text), (images, path)) = (encoders(source)?, image_settings::read(files, Defaults::Blip)?);
        image_settings::check_size(&images, vision.image_size, vision.patch_size).map_err(Error::settings(&path))?;
        Ok(Preprocessing::new(Some(images), Some(bert::processor(files, &text)?)))
    }

    fn parts(&self, source: &Source, import: &mut Import) -> Result<[Spec; 3]> {
        let (vision, whole) = encoders(source)?;
        let (text, mut blocks) = split(whole.clone());
        blocks.block.memory_width = Some(vision.transformer.block.width);
        let TextSettings { bos_token_id: start_id } = source.section("text_config", json!({"bos_token_id": 30522}))?;
        let [encodes, decodes] = ["text_encoder.", DECODER].map(|start| import.checkpoint.has(start));
        if !encodes && !decodes {
            return Err(
                source.unsupported("a BLIP for questions, captions or retrieval, such as Salesforce/blip-vqa-base")
            );
        }
        let layers = || bert::keys().under(if encodes { "text_encoder." } else { DECODER });
        import.name("model.vision.", vision_keys());
        import.name("model.text.", layers());
        let fusion = CrossAttentionConfig::new(blocks);
        if !decodes {
            import.name("model.fusion.fusion.", layers());
            let hybrid = retrieval(import)?;
            return Ok([spec(vision), spec(text), around(hybrid, fusion)]);
        }

        import.name("model.fusion.", layers());
        let (tied, head) =
            import.word_head("text_decoder.cls.predictions.", &format!("{DECODER}embeddings.word_embeddings.weight"));
        if encodes {
            let decoder = ReplyDecoderConfig::new(whole.transformer).with_max_length(whole.max_length);
            let keys = KeyMap { parts: head.parts, ..bert::keys().under(DECODER) };
            import.head(decoder.with_start_id(start_id).with_tied(tied), keys);
        } else {
            import.head(CaptioningConfig::new().with_start_id(Some(start_id)).with_causal(true).with_tied(tied), head);
        }
        Ok([spec(vision), spec(text), spec(fusion)])
    }
}

fn retrieval(import: &mut Import) -> Result<HybridConfig> {
    let width = import.checkpoint.size("text_proj.weight", 0)?;
    let readout = ReadoutConfig::new(PoolingConfig::ClassToken).with_projection(Some(width)).with_projection_bias(true);
    import.name("model.fusion.dual.", vec![(".projection.", "_proj.")].into());
    // transformers does not keep its temperature, so it starts afresh.
    let start = import.head(ContrastiveConfig::new(), KeyMap::default());
    import.checkpoint.make(&format!("{start}similarity.log_scale"), &[vec![-0.07f32.ln()]]);
    import.head(MatchingConfig::new().with_pooler(false), vec![("output.", "itm_head.")]);
    Ok(HybridConfig::new(DualEncoderConfig::new(readout.clone(), readout)).with_through_fusion(true))
}

fn vision_keys() -> KeyMap {
    let renames = vec![
        ("patches.", "embeddings.patch_embedding."),
        ("class_token", "embeddings.class_embedding"),
        ("positions", "embeddings.position_embedding"),
        ("transformer.output_norm.", "post_layernorm."),
        ("transformer.blocks.", "encoder.layers."),
        ("attention.norm.", "layer_norm1."),
        ("attention.sublayer.output.", "self_attn.projection."),
        ("attention.sublayer.", "self_attn."),
        ("feed_forward.norm.", "layer_norm2."),
        ("feed_forward.sublayer.up.", "mlp.fc1."),
        ("feed_forward.sublayer.down.", "mlp.fc2."),
    ];
    KeyMap { renames, stacks: vit::QKV.into(), prefix: "vision_model.", ..KeyMap::default() }
}
