//! InstructBLIP: EVA's encoder, and a Q-Former that reads the question.

use serde::Deserialize;
use serde_json::json;
use vlm_adapters::QFormerConfig;
use vlm_core::{AnyConnector, Init};
use vlm_data::text::{Cleanup, PadTo, TextProcessor};
use vlm_encoders::PatchEncoderConfig;

use super::family::{Assumed, Family, Pictures, Prompting, Vision, clip_like_keys};
use crate::families::VisionConfig;
use crate::image_settings::{self, Defaults};
use crate::settings::{EncoderConfig, Size};
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{ModelFiles, Result, word_pieces};

/// A first question stands alone, as in training. A dialogue takes the form that BLIP-2's authors give.
const TEMPLATE: &str = "{% if messages | length == 1 %}{{ messages[0].content[0].text }}{% else %}\
    {% for message in messages %}{{ 'Question' if message.role == 'user' else 'Answer' }}: {{ message.content[0].text }} \
    {% endfor %}Answer:{% endif %}";

pub(super) struct InstructBlip {
    encoder: PatchEncoderConfig,
    queries: usize,
    q_former: QFormerSettings,
}

#[derive(Deserialize)]
struct Settings {
    num_query_tokens: Size,
}

#[derive(Deserialize)]
struct VisionSettings {
    qkv_bias: bool,
    #[serde(flatten)]
    shared: VisionConfig,
}

#[derive(Deserialize)]
struct QFormerSettings {
    vocab_size: Size,
    max_position_embeddings: Size,
    cross_attention_frequency: Size,
    #[serde(flatten)]
    encoder: EncoderConfig,
}

impl InstructBlip {
    pub fn read(source: &Source) -> Result<Self> {
        let defaults = json!({
            "hidden_size": 1408, "intermediate_size": 6144, "num_hidden_layers": 39, "num_attention_heads": 16,
            "hidden_act": "gelu", "layer_norm_eps": 1e-6, "image_size": 224, "patch_size": 14, "qkv_bias": true,
        });
        let VisionSettings { qkv_bias, shared } = source.section("vision_config", defaults)?;
        let mut encoder =
            PatchEncoderConfig::new(shared.image_size.0, shared.patch_size.0, shared.encoder.transformer());
        encoder.transformer.block.query_key_value_bias = qkv_bias;

        let defaults = json!({
            "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
            "hidden_act": "gelu", "layer_norm_eps": 1e-12,
            "vocab_size": 30522, "max_position_embeddings": 512, "cross_attention_frequency": 2,
        });
        let queries = source.settings::<Settings>(json!({"num_query_tokens": 32}))?.num_query_tokens.0;
        Ok(Self { encoder, queries, q_former: source.section("qformer_config", defaults)? })
    }
}

impl Family for InstructBlip {
    fn vision(&self) -> Vision {
        Vision { encoder: self.encoder.clone(), state: None }
    }

    fn connector(&self, outputs: usize, init: &mut Init) -> vlm_core::Result<AnyConnector> {
        let (settings, layers) = (&self.q_former, self.q_former.encoder.transformer());
        let q_former = QFormerConfig::new(self.encoder.transformer.block.width, outputs)
            .with_block(layers.block)
            .with_depth(layers.depth)
            .with_queries(self.queries)
            .with_cross_attention_every(settings.cross_attention_frequency.0)
            .with_vocabulary(settings.vocab_size.0)
            .with_max_length(settings.max_position_embeddings.0);
        q_former.init(init).map(AnyConnector::new)
    }

    fn keys(&self) -> [KeyMap; 2] {
        let vision = KeyMap {
            renames: vec![
                ("class_token", "embeddings.class_embedding"),
                ("positions", "embeddings.position_embedding"),
                ("attention.sublayer.output.", "self_attn.projection."),
            ],
            stacks: vec![
                (&["q_proj.weight", "k_proj.weight", "v_proj.weight"], "qkv.weight"),
                (&["q_proj.bias", "k_proj.bias", "v_proj.bias"], "qkv.bias"),
            ],
            ..KeyMap::default()
        };
        let q_former = vec![
            ("queries", "query_tokens"),
            ("word_embeddings", "qformer.embeddings.word_embeddings.weight"),
            ("position_embeddings", "qformer.embeddings.position_embeddings.weight"),
            ("input_norm.", "qformer.embeddings.layernorm."),
            ("projection.", "language_projection."),
            ("layers.", "qformer.encoder.layer."),
            ("cross_attention.", "crossattention."),
            ("attention.norm.", "attention.output.LayerNorm."),
            ("attention.sublayer.output.", "attention.output.dense."),
            ("attention.sublayer.", "attention.attention."),
            ("query_network.sublayer.up.", "intermediate_query.dense."),
            ("query_network.sublayer.down.", "output_query.dense."),
            ("query_network.norm.", "output_query.LayerNorm."),
            ("text_network.sublayer.up.", "intermediate.dense."),
            ("text_network.sublayer.down.", "output.dense."),
            ("text_network.norm.", "output.LayerNorm."),
        ];
        [clip_like_keys(vision), q_former.into()]
    }

    fn connector_prefixes(&self) -> &'static [&'static str] {
        &[""]
    }

    fn assumed(&self) -> Assumed {
        Assumed { placeholder: 32001, decoder: "opt", is_tied: false }
    }

    fn pictures(&self, files: &ModelFiles) -> Result<Pictures> {
        image_settings::read(files, Defaults::Blip).map(Into::into)
    }

    fn prompting(&self, files: &ModelFiles) -> Result<Prompting> {
        let questions = TextProcessor {
            cleanup: Cleanup::default(),
            tokenizer: word_pieces::read(files, "qformer_tokenizer/")?,
            max_length: self.q_former.max_position_embeddings.0,
            vocabulary: self.q_former.vocab_size.0,
            pad_to: PadTo::Longest,
        };
        Ok(Prompting {
            template: Some(TEMPLATE),
            pictures_lead: true,
            questions: Some(questions),
            ..Prompting::default()
        })
    }
}
