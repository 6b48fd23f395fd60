//! A stream for each modality, joined by cross-attention.

use vlm_encoders::Geometry;
use vlm_fusion::{CoAttentionConfig, CrossAttentionConfig, HybridConfig};
use vlm_objectives::{
    CaptioningConfig, DistillationConfig, MaskedVisionConfig, MatchingConfig, MomentumContrastiveConfig, Negatives,
    VisualTarget,
};

use super::Sizes;
use crate::Design;
use crate::composed::{around, spec};

pub(super) const HARD: Negatives = Negatives::Hard { temperature: 0.07 };

pub(super) fn vilbert(sizes: &Sizes) -> Design {
    let (mut visual, heads) = (sizes.bert_layers(0).with_input_norm(true), sizes.heads.unwrap_or(8));
    let width = sizes.scaled(1024).checked_next_multiple_of(heads).unwrap_or(0);
    (visual.block.width, visual.block.hidden_width, visual.block.heads) = (width, width, heads);
    let fusion = CoAttentionConfig::new(sizes.bert_layers(6))
        .with_vision_block(Some(visual.block.clone()))
        .with_visual_heads(true)
        .with_cross_feed_forward(true)
        .with_product(Some(width));
    let regions = sizes.regions(Geometry::CornersAndArea, visual).with_separate_norms(false);
    Design::new(spec(regions), spec(sizes.text(sizes.bert_layers(6))), spec(fusion))
        .with(1.0, sizes.masked_language())
        .with(1.0, MaskedVisionConfig::new(VisualTarget::SoftLabels { classes: sizes.classes() }))
        .with(1.0, MatchingConfig::new().with_pooler(false))
}

pub(super) fn lxmert(sizes: &Sizes) -> Design {
    let regions = sizes.regions(Geometry::Corners, sizes.bert_layers(5));
    let labels = VisualTarget::HardLabels { classes: sizes.classes(), background: sizes.background() };
    let fusion = CoAttentionConfig::new(sizes.bert_layers(5)).with_shared(true);
    Design::new(spec(regions), spec(sizes.text(sizes.bert_layers(9))), spec(fusion))
        .with(1.0, sizes.masked_language())
        .with(1.0, MaskedVisionConfig::new(VisualTarget::Features))
        .with(1.0, MaskedVisionConfig::new(labels))
        .with(1.0, MatchingConfig::new())
}

pub(super) fn albef(sizes: &Sizes) -> Design {
    let fusion = around(HybridConfig::new(sizes.class_tokens(256)), CrossAttentionConfig::new(sizes.bert_layers(6)));
    Design::new(spec(sizes.patches([256, 16], sizes.vit_layers(12))), spec(sizes.text(sizes.bert_layers(6))), fusion)
        .with(1.0, MomentumContrastiveConfig::new().with_queue(sizes.queue.unwrap_or(65_536)))
        .with(1.0, MatchingConfig::new().with_negatives(HARD).with_pooler(false))
        .with(1.0, sizes.masked_language().with_distillation(Some(DistillationConfig::new())))
}

pub(super) fn blip(sizes: &Sizes) -> Design {
    let hybrid = HybridConfig::new(sizes.class_tokens(256)).with_through_fusion(true);
    let fusion = around(hybrid, CrossAttentionConfig::new(sizes.bert_layers(12)));
    Design::new(spec(sizes.patches([224, 16], sizes.vit_layers(12))), spec(sizes.text(sizes.bert_layers(0))), fusion)
        .with(1.0, MomentumContrastiveConfig::new().with_queue(sizes.queue.unwrap_or(57_600)))
        .with(1.0, MatchingConfig::new().with_negatives(HARD).with_pooler(false))
        .with(1.0, CaptioningConfig::new().with_causal(true))
}
