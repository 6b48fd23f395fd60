//! BERT's tokenizer.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use vlm_data::files::{read_json, read_text};
use vlm_data::text::Tokenizer;

use crate::settings::with_defaults;
use crate::{Error, ModelFiles, Result};

/// The tokenizer among `files` whose names start with `folder`.
pub(crate) fn read(files: &ModelFiles, folder: &str) -> Result<Tokenizer> {
    let path = files.get_any(&[&format!("{folder}tokenizer.json"), &format!("{folder}vocab.txt")])?;
    if path.ends_with("tokenizer.json") {
        return Ok(Tokenizer::from_file(&path)?);
    }
    let defaults = json!({"do_lower_case": true, "tokenize_chinese_chars": true});
    let settings = match files.find_any(&[&format!("{folder}tokenizer_config.json")])? {
        Some(path) => with_defaults(&path, defaults, &read_json(&path)?)?,
        None => with_defaults(&path, defaults, &Value::Null)?,
    };
    from_list(&path, &settings)
}

/// `tokenizer_config.json`.
#[derive(Deserialize)]
struct TokenizerSettings {
    do_lower_case: bool,
    tokenize_chinese_chars: bool,
    strip_accents: Option<bool>,
}

/// From a list with one piece on each line.
fn from_list(path: &Path, settings: &TokenizerSettings) -> Result<Tokenizer> {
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
