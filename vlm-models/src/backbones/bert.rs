//! BERT and its kin of the same type, such as MiniLM, and the text encoders of the dual encoders.

use burn::tensor::Device;
use serde::Deserialize;
use serde_json::{Value, json};
use vlm_core::layers::NormPlacement;
use vlm_data::text::{Cleanup, PadTo, TextProcessor};
use vlm_encoders::{TextTransformer, TextTransformerConfig};

use super::{BERT_LAYERS, FromPretrained, Source};
use crate::settings::{EncoderConfig, Size, with_defaults};
use crate::weights::KeyMap;
use crate::{ModelFiles, Pretrained, Result, Towers, word_pieces};

/// The tokenizer of the models that name none.
pub(crate) const UNCASED: &str = "google-bert/bert-base-uncased";

#[derive(Deserialize)]
struct Settings {
    vocab_size: Size,
    max_position_embeddings: Size,
    type_vocab_size: Size,
    is_decoder: bool,
    #[serde(flatten)]
    encoder: EncoderConfig,
}

/// Loads BERT and MiniLM, and the encoder of CLIP's or SigLIP's tower for texts.
impl FromPretrained for TextTransformer {
    type Processor = TextProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, TextProcessor)> {
        let source = Source::open(files)?;
        if source.is_dual_encoder() {
            return Ok(Pretrained::load(files, Towers::Text, device)?.into_text());
        }
        if source.model_type != "bert" {
            return Err(source.unsupported("a BERT, MiniLM, CLIP or SigLIP model"));
        }
        let config = config(&source, &source.config, json!({}))?;
        let processor = processor(files, &config)?;
        Ok((source.load(files, |init| config.init(init), keys(), "bert.", device)?, processor))
    }
}

/// A text encoder's processor alone. For BERT, no weights are downloaded.
pub(crate) fn tokenizer_of(files: &ModelFiles, device: &Device) -> Result<TextProcessor> {
    let source = Source::open(files)?;
    match source.model_type.as_str() {
        "bert" => processor(files, &config(&source, &source.config, json!({}))?),
        _ => Ok(TextTransformer::from_files(files, device)?.1),
    }
}

/// From BERT's keys in `given`, for a family whose defaults are BERT's but for its `own`.
pub(crate) fn config(source: &Source, given: &Value, own: Value) -> Result<TextTransformerConfig> {
    let mut defaults = json!({
        "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
        "hidden_act": "gelu", "layer_norm_eps": 1e-12,
        "vocab_size": 30522, "max_position_embeddings": 512, "type_vocab_size": 2, "is_decoder": false,
    });
    own.as_object().into_iter().flatten().for_each(|(key, value)| defaults[key] = value.clone());
    let settings: Settings = with_defaults(&source.path, defaults, given)?;
    let mut transformer = settings.encoder.transformer().with_input_norm(true).with_output_norm(false);
    transformer.block.norm_placement = NormPlacement::Post;
    Ok(TextTransformerConfig::new(settings.vocab_size.0, settings.max_position_embeddings.0, transformer)
        .with_segments(Some(settings.type_vocab_size.0))
        .with_causal(settings.is_decoder))
}

pub(crate) fn processor(files: &ModelFiles, config: &TextTransformerConfig) -> Result<TextProcessor> {
    let &TextTransformerConfig { vocabulary, max_length, .. } = config;
    let tokenizer = word_pieces::read(files, "")?;
    Ok(TextProcessor { cleanup: Cleanup::default(), tokenizer, max_length, vocabulary, pad_to: PadTo::Longest })
}

pub(crate) const EMBEDDINGS: [(&str, &str); 4] = [
    ("transformer.input_norm.", "embeddings.LayerNorm."),
    ("words", "embeddings.word_embeddings.weight"),
    ("positions", "embeddings.position_embeddings.weight"),
    ("segments", "embeddings.token_type_embeddings.weight"),
];

pub(crate) fn keys() -> KeyMap {
    let own = [
        ("attention.sublayer.", "attention.self."),
        ("attention.norm.", "attention.output.LayerNorm."),
        ("cross_attention.", "crossattention."),
        ("feed_forward.norm.", "output.LayerNorm."),
    ];
    KeyMap {
        renames: [&BERT_LAYERS[..], &own, &EMBEDDINGS].concat(),
        ignored: vec!["pooler.", "embeddings.position_ids"],
        ..KeyMap::default()
    }
}
