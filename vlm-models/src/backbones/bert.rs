//! BERT and its kin of the same type, such as MiniLM, and the text encoders of the dual encoders.

use std::path::Path;

use burn::tensor::Device;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use vlm_core::layers::NormPlacement;
use vlm_data::files::{read_json, read_text};
use vlm_data::text::{Cleanup, PadTo, TextProcessor, Tokenizer};
use vlm_encoders::{TextTransformer, TextTransformerConfig};

use super::{BERT_LAYERS, FromPretrained, Source};
use crate::settings::{EncoderConfig, Size, with_defaults};
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Pretrained, Result, Towers};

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
        let settings: Settings = source.settings(json!({
            "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
            "hidden_act": "gelu", "layer_norm_eps": 1e-12,
            "vocab_size": 30522, "max_position_embeddings": 512, "type_vocab_size": 2, "is_decoder": false,
        }))?;
        let (vocabulary, max_length) = (settings.vocab_size.0, settings.max_position_embeddings.0);
        let processor = TextProcessor {
            cleanup: Cleanup::default(),
            tokenizer: tokenizer(files)?,
            max_length,
            vocabulary,
            pad_to: PadTo::Longest,
        };

        let mut transformer = settings.encoder.transformer().with_input_norm(true).with_output_norm(false);
        transformer.block.norm_placement = NormPlacement::Post;
        let config = TextTransformerConfig::new(vocabulary, max_length, transformer)
            .with_segments(Some(settings.type_vocab_size.0))
            .with_causal(settings.is_decoder);
        Ok((source.load(|init| config.init(init), keys(), "bert.", device)?, processor))
    }
}

fn keys() -> KeyMap {
    let own = [
        ("attention.sublayer.", "attention.self."),
        ("attention.norm.", "attention.output.LayerNorm."),
        ("feed_forward.norm.", "output.LayerNorm."),
        ("transformer.input_norm.", "embeddings.LayerNorm."),
        ("words", "embeddings.word_embeddings.weight"),
        ("positions", "embeddings.position_embeddings.weight"),
        ("segments", "embeddings.token_type_embeddings.weight"),
    ];
    KeyMap {
        renames: [&BERT_LAYERS[..], &own].concat(),
        ignored: vec!["pooler.", "embeddings.position_ids"],
        ..KeyMap::default()
    }
}

fn tokenizer(files: &ModelFiles) -> Result<Tokenizer> {
    let path = files.get_any(&["tokenizer.json", "vocab.txt"])?;
    if path.ends_with("tokenizer.json") {
        return Ok(Tokenizer::from_file(&path)?);
    }
    let defaults = json!({"do_lower_case": true, "tokenize_chinese_chars": true});
    let settings = match files.find_any(&["tokenizer_config.json"])? {
        Some(path) => with_defaults(&path, defaults, &read_json(&path)?)?,
        None => with_defaults(&path, defaults, &Value::Null)?,
    };
    word_pieces(&path, &settings)
}

/// `tokenizer_config.json`.
#[derive(Deserialize)]
struct TokenizerSettings {
    do_lower_case: bool,
    tokenize_chinese_chars: bool,
    strip_accents: Option<bool>,
}

/// BERT's tokenizer, from a list with one piece on each line.
fn word_pieces(path: &Path, settings: &TokenizerSettings) -> Result<Tokenizer> {
    let vocabulary: Map<String, Value> =
        read_text(path)?.lines().zip(0..).map(|(piece, id)| (piece.trim_ascii_end().into(), id.into())).collect();
    let id =
        |token| vocabulary.get(token).ok_or_else(|| Error::settings(path)(format!("BERT's token {token} is missing")));
    id("[UNK]")?;
    let controls = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"].into_iter().filter_map(|token| {
        Some(json!({
            "id": vocabulary.get(token)?, "content": token, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }))
    });
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": controls.collect::<Vec<_>>(),
        "normalizer": {
            "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": settings.tokenize_chinese_chars,
            "strip_accents": settings.strip_accents, "lowercase": settings.do_lower_case,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", id("[CLS]")?], "sep": ["[SEP]", id("[SEP]")?]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary,
        },
    });
    Ok(Tokenizer::from_json(&tokenizer.to_string(), path)?)
}
