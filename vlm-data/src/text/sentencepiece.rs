//! Restates a SentencePiece model as a `tokenizer.json`. The field numbers are those of
//! `sentencepiece_model.proto`.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde_json::{Value, json};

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

pub(super) fn to_json(path: &Path) -> Result<Value> {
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

    let mut normalizers = vec![
        json!({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}),
        json!({"type": "Strip", "strip_left": true, "strip_right": true}),
    ];
    if !normalizer.character_map.is_empty() {
        let map = BASE64_STANDARD.encode(&normalizer.character_map);
        normalizers.insert(0, json!({"type": "Precompiled", "precompiled_charsmap": map}));
    }
    let sequence = |id| json!({"Sequence": {"id": id, "type_id": 0}});
    let marker = json!({"SpecialToken": {"id": end, "type_id": 0}});
    Ok(json!({
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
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
    }))
}
