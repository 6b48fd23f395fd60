//! SentencePiece models. The field numbers are those of `sentencepiece_model.proto`.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::character_map::CharacterMap;
use crate::files::parse_json;
use crate::{Error, Result};

const UNIGRAM: i32 = 1;
const UNKNOWN_PIECE: i32 = 2;

#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, tag = "3")]
    kind: i32,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = "3", default = "1")]
    algorithm: Option<i32>,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
    #[prost(string, optional, tag = "47", default = "</s>")]
    end_marker: Option<String>,
}

#[derive(Message)]
struct Normalizer {
    #[prost(bytes = "vec", tag = "2")]
    character_map: Vec<u8>,
}

/// What a `tokenizer.json` would hold, but for the normaliser, which comes apart.
pub(super) fn read(path: &Path) -> Result<(String, CharacterMap)> {
    let invalid =
        |cause: &str| Error::content(path, format!("is not a SentencePiece unigram model ({cause}); get a fresh copy"));
    let bytes = std::fs::read(path).map_err(Error::reading(path))?;
    let model = Model::decode(&*bytes).map_err(|cause| invalid(&cause.to_string()))?;
    let (trainer, normalizer) =
        model.trainer.zip(model.normalizer).ok_or_else(|| invalid("its settings are missing"))?;
    if trainer.algorithm() != UNIGRAM {
        return Err(invalid("it uses another algorithm"));
    }
    let end = trainer.end_marker();
    let end_id =
        model.pieces.iter().position(|piece| piece.text == end).ok_or_else(|| invalid("it has no end marker"))?;

    let sequence = |id| json!({"Sequence": {"id": id, "type_id": 0}});
    let marker = json!({"SpecialToken": {"id": end, "type_id": 0}});
    let json = json!({
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [sequence("A"), marker],
            "pair": [sequence("A"), marker, sequence("B"), marker],
            "special_tokens": {end: {"id": end, "ids": [end_id], "tokens": [end]}},
        },
        "model": {
            "type": "Unigram",
            "unk_id": model.pieces.iter().position(|piece| piece.kind == UNKNOWN_PIECE),
            "byte_fallback": trainer.byte_fallback,
            "vocab": model.pieces.iter().map(|piece| (&piece.text, piece.score)).collect::<Vec<_>>(),
        },
    });
    Ok((
        json.to_string(),
        CharacterMap::parse(&normalizer.character_map).ok_or_else(|| invalid("its character map is damaged"))?,
    ))
}

/// Takes the character map out of a `tokenizer.json` that has one, and its other normalisers with it.
pub(super) fn split_converted(path: &Path, json: String) -> Result<(String, Option<CharacterMap>)> {
    // Raw values, so that the vocabulary is not parsed twice.
    let mut parts: BTreeMap<&str, &RawValue> = parse_json(path, &json)?;
    let normalizer: Value = parse_json(path, parts.remove("normalizer").map_or("null", RawValue::get))?;
    let mut steps = normalizer["normalizers"].as_array().into_iter().flatten().chain([&normalizer]);
    let Some(table) = steps.find_map(|step| step["precompiled_charsmap"].as_str()) else { return Ok((json, None)) };
    let map = BASE64_STANDARD.decode(table).ok().and_then(|table| CharacterMap::parse(&table));
    let map = map.ok_or_else(|| Error::content(path, "its character map is damaged; get a fresh copy"))?;
    Ok((serde_json::to_string(&parts).expect("the parts are JSON"), Some(map)))
}
