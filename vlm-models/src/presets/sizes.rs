use serde::{Deserialize, Serialize};
use vlm_core::layers::{PoolingConfig, TransformerConfig};
use vlm_encoders::{Geometry, PatchEncoderConfig, RegionEncoderConfig, ResNetConfig, TextTransformerConfig};
use vlm_fusion::{DualEncoderConfig, ReadoutConfig};
use vlm_objectives::MaskedLanguageConfig;

const BASE_WIDTH: usize = 768;

/// What a [`Preset`](super::Preset) has in place of its published sizes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Sizes {
    /// In place of 768. Other widths and channels keep their proportion to it.
    pub width: Option<usize>,
    /// Attention heads.
    pub heads: Option<usize>,
    /// The most blocks in any one stack or stage.
    pub depth: Option<usize>,
    /// The share of each sublayer's output that is zeroed in training, in place of BERT's 0.1.
    pub dropout: Option<f32>,
    /// A picture's side, for a model of patches.
    pub image_size: Option<usize>,
    /// A patch's side.
    pub patch_size: Option<usize>,
    /// The width of a region's feature. A recipe takes it from the data.
    pub feature_width: Option<usize>,
    /// The detector's classes, with its background. A recipe takes them from the data.
    pub classes: Option<usize>,
    /// The background's place among them. A recipe takes it from the data.
    pub background: Option<usize>,
    /// The number of token ids. A recipe takes it from the tokenizer.
    pub vocabulary: Option<usize>,
    /// The id of a hidden word. A recipe takes it from the tokenizer.
    pub mask_id: Option<usize>,
    /// The most tokens in a text.
    pub max_length: Option<usize>,
    /// The length of a contrastive queue.
    pub queue: Option<usize>,
}

impl Sizes {
    pub(super) fn scaled(&self, published: usize) -> usize {
        (published.saturating_mul(self.width.unwrap_or(BASE_WIDTH)) / BASE_WIDTH).max(1)
    }

    fn capped(&self, depth: usize) -> usize {
        self.depth.map_or(depth, |most| depth.min(most))
    }

    /// ViT's pre-norm blocks, with a norm after the last.
    pub(super) fn vit_layers(&self, depth: usize) -> TransformerConfig {
        let mut layers =
            TransformerConfig::pre_norm(self.scaled(BASE_WIDTH), self.heads.unwrap_or(12), self.capped(depth));
        (layers.block.norm_epsilon, layers.block.dropout) = (1e-6, self.dropout);
        layers
    }

    /// BERT's post-norm blocks, with no other norm.
    pub(super) fn bert_layers(&self, depth: usize) -> TransformerConfig {
        let mut layers =
            TransformerConfig::post_norm(self.scaled(BASE_WIDTH), self.heads.unwrap_or(12), self.capped(depth));
        (layers.block.norm_epsilon, layers.block.dropout) = (1e-12, self.dropout.or(Some(0.1)));
        layers.with_input_norm(false)
    }

    /// BERT's normalised embeddings, under these `layers`.
    pub(super) fn text(&self, layers: TransformerConfig) -> TextTransformerConfig {
        TextTransformerConfig::new(
            self.vocabulary.unwrap_or(30522),
            self.max_length.unwrap_or(512),
            layers.with_input_norm(true),
        )
        .with_segments(Some(2))
    }

    /// BERT's embeddings with no layers, for texts of up to the `published` length.
    pub(super) fn words(&self, published: usize) -> TextTransformerConfig {
        TextTransformerConfig { max_length: self.max_length.unwrap_or(published), ..self.text(self.bert_layers(0)) }
    }

    pub(super) fn patches(
        &self,
        [image_size, patch_size]: [usize; 2],
        layers: TransformerConfig,
    ) -> PatchEncoderConfig {
        PatchEncoderConfig::new(self.image_size.unwrap_or(image_size), self.patch_size.unwrap_or(patch_size), layers)
    }

    pub(super) fn regions(&self, geometry: Geometry, layers: TransformerConfig) -> RegionEncoderConfig {
        RegionEncoderConfig::new(self.feature_width.unwrap_or(2048), layers).with_geometry(geometry)
    }

    /// The first `stages` of ResNet-101.
    pub(super) fn resnet(&self, stages: usize) -> ResNetConfig {
        let widths = [256, 512, 1024, 2048].map(|width| self.scaled(width).max(32));
        let depths = [3, 4, 23, 3].map(|depth| self.capped(depth));
        ResNetConfig::new(self.scaled(64).max(8), widths[..stages].into(), depths[..stages].into())
    }

    /// Each side's class token, projected.
    pub(super) fn class_tokens(&self, width: usize) -> DualEncoderConfig {
        let readout = ReadoutConfig::new(PoolingConfig::ClassToken)
            .with_projection(Some(self.scaled(width)))
            .with_projection_bias(true);
        DualEncoderConfig::new(readout.clone(), readout)
    }

    pub(super) fn masked_language(&self) -> MaskedLanguageConfig {
        MaskedLanguageConfig::new(self.mask_id.map_or(103, |id| id.try_into().unwrap_or(u32::MAX)))
    }

    /// Visual Genome's, as bottom-up attention has them.
    pub(super) fn classes(&self) -> usize {
        self.classes.unwrap_or(1601)
    }

    pub(super) fn background(&self) -> Option<usize> {
        self.background.or(Some(0))
    }
}
