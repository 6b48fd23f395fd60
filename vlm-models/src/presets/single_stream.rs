//! One transformer over both modalities.

use vlm_encoders::positions::Stretch;
use vlm_encoders::{Geometry, GridEncoderConfig, RoiEncoderConfig, TextTransformerConfig};
use vlm_fusion::SingleStreamConfig;
use vlm_objectives::{
    AlignmentConfig, MaskedVisionConfig, MatchingConfig, Mixing, Negatives, PrefixLanguageConfig, VisualTarget,
};

use super::Sizes;
use crate::Design;
use crate::composed::{around, spec};

/// For a fusion in which one norm follows the embeddings of both modalities.
fn bare_words(sizes: &Sizes) -> TextTransformerConfig {
    TextTransformerConfig { transformer: sizes.bert_layers(0), ..sizes.text(sizes.bert_layers(0)) }
}

pub(super) fn visual_bert(sizes: &Sizes) -> Design {
    let regions = sizes.regions(Geometry::None, sizes.bert_layers(0)).with_separate_norms(false);
    Design::new(
        spec(regions),
        spec(bare_words(sizes)),
        spec(SingleStreamConfig::new(sizes.bert_layers(12).with_input_norm(true))),
    )
    .with(1.0, sizes.masked_language())
    .with(1.0, MatchingConfig::new())
}

pub(super) fn vl_bert(sizes: &Sizes) -> Design {
    let regions = RoiEncoderConfig::new(sizes.bert_layers(0)).with_geometry(Geometry::Corners);
    let fusion = SingleStreamConfig::new(sizes.bert_layers(12).with_input_norm(true)).with_picture_on_words(true);
    Design::new(around(regions, sizes.resnet(4).with_halve_early(true)), spec(bare_words(sizes)), spec(fusion))
        .with(1.0, sizes.masked_language())
        .with(1.0, MaskedVisionConfig::new(VisualTarget::SoftLabels { classes: sizes.classes() }))
}

pub(super) fn uniter(sizes: &Sizes) -> Design {
    let regions = sizes.regions(Geometry::Full, sizes.bert_layers(0).with_input_norm(true));
    let fusion = SingleStreamConfig::new(sizes.bert_layers(12));
    let mut design = Design::new(spec(regions), spec(sizes.text(sizes.bert_layers(0))), spec(fusion))
        .with(2.0, sizes.masked_language())
        .with(2.0, MatchingConfig::new())
        .with(0.2, AlignmentConfig::new())
        .with(1.0, MaskedVisionConfig::new(VisualTarget::Features))
        .with(1.0, MaskedVisionConfig::new(VisualTarget::SoftLabels { classes: sizes.classes() }));
    design.mixing = Mixing::Sampled;
    design
}

pub(super) fn oscar(sizes: &Sizes) -> Design {
    let regions = sizes.regions(Geometry::CornersAndSides, sizes.bert_layers(0)).with_separate_norms(false);
    let fusion = SingleStreamConfig::new(sizes.bert_layers(12)).with_tags(true);
    Design::new(spec(regions), spec(sizes.text(sizes.bert_layers(0))), spec(fusion))
        .with(1.0, sizes.masked_language())
        .with(1.0, MatchingConfig::new().with_negatives(Negatives::Tags))
}

pub(super) fn vilt(sizes: &Sizes) -> Design {
    let patches = sizes.patches([384, 32], sizes.vit_layers(0).with_output_norm(false)).with_stretch(Stretch::Bilinear);
    let words = sizes.words(40);
    let mut layers = sizes.vit_layers(12);
    layers.block.dropout.get_or_insert(0.1);
    Design::new(spec(patches), spec(words), spec(SingleStreamConfig::new(layers)))
        .with(1.0, sizes.masked_language())
        .with(1.0, MatchingConfig::new())
        .with(0.1, AlignmentConfig::new())
}

pub(super) fn sim_vlm(sizes: &Sizes) -> Design {
    let grid = around(GridEncoderConfig::new(sizes.vit_layers(0)), sizes.resnet(3));
    let words = sizes.words(256);
    Design::new(grid, spec(words), spec(SingleStreamConfig::new(sizes.vit_layers(12))))
        .with(1.0, PrefixLanguageConfig::new())
}
