//! CLIP: a class token and a causal text encoder, each projected into the shared space.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use vlm_core::Init;
use vlm_core::layers::{PoolingConfig, Similarity};
use vlm_data::files::{read_json, read_lines};
use vlm_data::text::{Cleanup, PadTo, Tokenizer};
use vlm_encoders::{PatchEncoder, PatchEncoderConfig, TextTransformer, TextTransformerConfig};
use vlm_fusion::{ReadoutConfig, Tower};

use super::{Defaults, Family, TextConfig, Tokenization, VisionConfig};
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Result, image_settings};

pub(super) struct Clip;

impl Family for Clip {
    fn model_type(&self) -> &'static str {
        "clip"
    }

    fn defaults(&self) -> Defaults {
        Defaults {
            vision: json!({
                "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
                "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "projection_dim": 512,
                "image_size": 224, "patch_size": 32,
            }),
            text: json!({
                "hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 12, "num_attention_heads": 8,
                "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "projection_dim": 512,
                "vocab_size": 49408, "max_position_embeddings": 77,
            }),
            image_processor: image_settings::Defaults::Clip,
            projection_dim: Some(512),
        }
    }

    fn patch_encoder(&self, config: &VisionConfig) -> PatchEncoderConfig {
        let transformer = config.encoder.transformer().with_input_norm(true);
        PatchEncoderConfig::new(config.image_size.0, config.patch_size.0, transformer).with_patch_bias(false)
    }

    fn vision_tower(&self, config: &VisionConfig, init: &mut Init) -> vlm_core::Result<Tower<PatchEncoder>> {
        let encoder = self.patch_encoder(config);
        let readout = ReadoutConfig::new(PoolingConfig::ClassToken)
            .with_projection(config.encoder.projection_dim.map(|width| width.0));
        Tower::over_vision(encoder.init(init)?, &readout, init)
    }

    fn text_tower(&self, config: &TextConfig, init: &mut Init) -> vlm_core::Result<Tower<TextTransformer>> {
        let encoder = TextTransformerConfig::new(
            config.vocab_size.0,
            config.max_position_embeddings.0,
            config.encoder.transformer(),
        );
        let readout = ReadoutConfig::new(PoolingConfig::EndToken)
            .with_projection(config.encoder.projection_dim.map(|width| width.0));
        Tower::over_text(encoder.with_causal(true).init(init)?, &readout, init)
    }

    fn similarity(&self, init: &Init) -> Similarity {
        Similarity::for_softmax(init)
    }

    fn keys(&self) -> KeyMap {
        let renames = vec![
            ("vision.encoder.class_token", "vision_model.embeddings.class_embedding"),
            // The misspelling is the checkpoints' own.
            ("vision.encoder.transformer.input_norm.", "vision_model.pre_layrnorm."),
            ("vision.readout.projection.", "visual_projection."),
            ("text.readout.projection.", "text_projection."),
        ];
        KeyMap { renames, ..KeyMap::default() }
    }

    fn tokenization(&self, files: &ModelFiles) -> Result<Tokenization> {
        let path = files.get_any(&["tokenizer.json", "vocab.json"])?;
        let (vocabulary, files) = if path.ends_with("tokenizer.json") {
            (read_json(&path)?, vec![path])
        } else {
            let merges = files.get("merges.txt")?;
            (read_early_vocabulary(&path, &merges)?, vec![path, merges])
        };
        Ok(Tokenization {
            cleanup: Cleanup::default(),
            tokenizer: tokenizer(&vocabulary, &files[0])?,
            pad_to: PadTo::Longest,
            files,
        })
    }
}

/// The parts of `tokenizer.json` that differ between checkpoints.
#[derive(Deserialize)]
struct Vocabulary {
    model: Bpe,
    #[serde(default)]
    added_tokens: Vec<Value>,
}

#[derive(Deserialize)]
struct Bpe {
    vocab: Map<String, Value>,
    merges: Vec<Value>,
}

fn read_early_vocabulary(path: &Path, merges_path: &Path) -> Result<Vocabulary> {
    let vocab: Map<String, Value> = read_json(path)?;
    let merges: Vec<_> =
        read_lines(merges_path)?.into_iter().filter(|line| !line.starts_with("#version")).map(Value::from).collect();
    // Every token is a merge, except each byte with and without the end of a word, and the two markers.
    if merges.len() + 2 * 256 + 2 < vocab.len() {
        return Err(Error::settings(merges_path)("it has too few merges for vocab.json"));
    }
    Ok(Vocabulary { model: Bpe { vocab, merges }, added_tokens: Vec::new() })
}

/// CLIP's byte-level BPE. As in transformers, the steps around it are fixed, whatever a file says of them.
fn tokenizer(Vocabulary { model, added_tokens }: &Vocabulary, path: &Path) -> Result<Tokenizer> {
    const START: &str = "<|startoftext|>";
    const END: &str = "<|endoftext|>";
    const WORD: &str = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+";

    let id = |token: &str| {
        let added = added_tokens.iter().find(|added| added["content"] == token).map(|added| &added["id"]);
        added
            .or(model.vocab.get(token))
            .ok_or_else(|| Error::settings(path)(format!("CLIP's token {token} is missing")))
    };
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": added_tokens,
        "normalizer": {"type": "Sequence", "normalizers": [
            {"type": "NFC"},
            {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "},
            {"type": "Lowercase"},
        ]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
            {"type": "Split", "pattern": {"Regex": WORD}, "behavior": "Removed", "invert": true},
            {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
        ]},
        "post_processor": {
            "type": "RobertaProcessing", "cls": [START, id(START)?], "sep": [END, id(END)?],
            "trim_offsets": false, "add_prefix_space": false,
        },
        "model": {
            "type": "BPE", "unk_token": END, "continuing_subword_prefix": "", "end_of_word_suffix": "</w>",
            "fuse_unk": false, "vocab": model.vocab, "merges": model.merges,
        },
    });
    Ok(Tokenizer::from_json(&tokenizer.to_string(), path)?)
}
