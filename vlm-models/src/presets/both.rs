//! A dual encoder and a single stream in one model.

use vlm_core::layers::TransformerConfig;
use vlm_fusion::{ExpertsConfig, HybridConfig, SingleStreamConfig};
use vlm_objectives::{ContrastiveConfig, MaskedVisionConfig, MatchingConfig, VisualTarget};

use super::Sizes;
use super::dual_stream::HARD;
use crate::Design;
use crate::composed::{around, spec};

pub(super) fn flava(sizes: &Sizes) -> Design {
    let stack = |depth| {
        let layers = sizes.vit_layers(depth);
        TransformerConfig { block: layers.block.with_norm_epsilon(1e-12), ..layers }
    };
    // The fusion reads the encoders before their last norms, which only the embeddings have.
    let (layers, mut dual) = (stack(12).with_output_norm(false), sizes.class_tokens(768));
    [dual.vision.norm_epsilon, dual.text.norm_epsilon] = [Some(layers.block.norm_epsilon); 2];
    let patches = sizes.patches([224, 16], layers.clone()).with_mask_token(true);
    let fusion = SingleStreamConfig::new(stack(6)).with_class_token(true).with_always_project(true);
    Design::new(spec(patches), spec(sizes.text(layers)), around(HybridConfig::new(dual), fusion))
        .with(1.0, ContrastiveConfig::new())
        .with(1.0, MatchingConfig::new())
        .with(1.0, sizes.masked_language())
        .with(1.0, MaskedVisionConfig::new(VisualTarget::Features).with_rate(75.0 / 196.0))
}

pub(super) fn vlmo(sizes: &Sizes) -> Design {
    let mut layers = sizes.vit_layers(12);
    layers.block.layer_scale = Some(0.1);
    let experts = ExpertsConfig::new(layers.clone(), layers.depth.div_ceil(6));
    let patches = sizes.patches([224, 16], sizes.vit_layers(0).with_output_norm(false)).with_mask_token(true);
    let fusion = around(HybridConfig::new(sizes.class_tokens(768)).with_through_fusion(true), experts);
    let words = sizes.words(40);
    Design::new(spec(patches), spec(words), fusion)
        .with(1.0, ContrastiveConfig::new())
        .with(1.0, MatchingConfig::new().with_negatives(HARD))
        .with(1.0, sizes.masked_language())
}
