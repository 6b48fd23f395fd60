//! FLAVA.

use serde_json::json;
use vlm_core::Spec;
use vlm_core::layers::{NormPlacement, PoolingConfig, TransformerConfig};
use vlm_encoders::{PatchEncoderConfig, TextTransformerConfig};
use vlm_fusion::{DualEncoderConfig, HybridConfig, ReadoutConfig, SingleStreamConfig};
use vlm_objectives::{ContrastiveConfig, MaskedVisionConfig, MatchingConfig, VisualTarget};

use super::heads::transformed;
use super::{Family, Import};
use crate::backbones::{bert, vit};
use crate::composed::{around, spec};
use crate::image_settings::{self, Defaults};
use crate::source::Source;
use crate::{Error, ModelFiles, Preprocessing, Result};

pub(super) struct Flava;

/// The fusion reads them before their last norms, which only the embeddings have.
fn encoders(source: &Source) -> Result<(PatchEncoderConfig, TextTransformerConfig)> {
    let mut vision = vit::config(source, &source.config["image_config"], [224, 16], 1e-12)?;
    let mut text = bert::config(source, &source.config["text_config"], json!({}))?;
    (vision.transformer.output_norm, text.transformer.block.norm_placement) = (false, NormPlacement::Pre);
    Ok((vision, text))
}

impl Family for Flava {
    fn preprocessing(&self, source: &Source, files: &ModelFiles) -> Result<Preprocessing> {
        let ((vision, text), (images, path)) = (encoders(source)?, image_settings::read(files, Defaults::Flava)?);
        image_settings::check_size(&images, vision.image_size, vision.patch_size).map_err(Error::settings(&path))?;
        Ok(Preprocessing::new(Some(images), Some(bert::processor(files, &text)?)))
    }

    fn parts(&self, source: &Source, import: &mut Import) -> Result<[Spec; 3]> {
        let (vision, text) = encoders(source)?;
        let vision = vision.with_mask_token(import.checkpoint.has("image_model.embeddings.mask_token"));
        let layers =
            bert::config(source, &source.config["multimodal_config"], json!({"num_hidden_layers": 6}))?.transformer;
        let layers = TransformerConfig::new(layers.block.with_norm_placement(NormPlacement::Pre), layers.depth);
        let width = import.checkpoint.size("text_projection.weight", 0)?;
        let [pictures, texts] = [&vision.transformer, &text.transformer].map(|encoder| {
            let readout =
                ReadoutConfig::new(PoolingConfig::ClassToken).with_norm_epsilon(Some(encoder.block.norm_epsilon));
            readout.with_projection(Some(width)).with_projection_bias(true)
        });

        // The projections' biases tell the modalities apart.
        let zeros = vec![0.0; import.checkpoint.size("text_to_mm_projection.weight", 0)?];
        import.checkpoint.make("model.fusion.fusion.modalities", &[zeros.clone(), zeros]);
        import.name("model.vision.", vit::keys(&vit::VIT_NAMES).under("image_model."));
        import.name("model.text.", vit::keys(&[&bert::EMBEDDINGS[..], &vit::VIT_NAMES].concat()).under("text_model."));
        let projections = vec![("vision.", "image_to_mm_projection."), ("text.", "text_to_mm_projection.")];
        import.name("model.fusion.fusion.inlets.", projections.into());
        let own = [&[("class_token", "cls_token")][..], &vit::VIT_NAMES].concat();
        import.name("model.fusion.fusion.", vit::keys(&own).under("multimodal_model."));
        import.name(
            "model.fusion.dual.",
            vec![("vision.", "image."), (".norm.", "_model.layernorm."), (".projection.", "_projection.")].into(),
        );

        import.head(ContrastiveConfig::new(), vec![("similarity.log_scale", "logit_scale")]);
        if import.checkpoint.has("itm_head.") {
            import.head(
                MatchingConfig::new(),
                vec![("pooler.", "itm_head.pooler.dense."), ("output.", "itm_head.seq_relationship.")],
            );
        }
        import.masked_language("mmm_text_head.", "text_model.embeddings.word_embeddings.weight");
        if let Ok(classes) = import.checkpoint.size("mmm_image_head.decoder.weight", 0) {
            let bias = if import.checkpoint.has("mmm_image_head.decoder.bias") { "decoder.bias" } else { "bias" };
            let keys = transformed("mmm_image_head.", &[("output.weight", "decoder.weight"), ("output.bias", bias)]);
            import.head(MaskedVisionConfig::new(VisualTarget::HardLabels { classes, background: None }), keys);
        }
        import.ignore(&["mmm_image_head.", "mim_head.", "mlm_head.", "image_codebook."]);

        let fusion = SingleStreamConfig::new(layers).with_class_token(true).with_always_project(true);
        Ok([spec(vision), spec(text), around(HybridConfig::new(DualEncoderConfig::new(pictures, texts)), fusion)])
    }
}
