use super::config::Config;
use crate::families::shared_keys;
use crate::weights::{Checkpoint, KeyMap};

/// Families and releases of transformers nest the three parts under different names.
pub(super) fn for_checkpoint(config: &Config, checkpoint: &Checkpoint) -> KeyMap {
    let find = |prefixes: &[&'static str]| {
        prefixes.iter().copied().find(|prefix| checkpoint.names().any(|name| name.starts_with(prefix)))
    };
    let under = |prefixes: &[&'static str], renames: &[_]| KeyMap {
        prefix: find(prefixes).unwrap_or(prefixes[0]),
        renames: renames.into(),
        ..KeyMap::default()
    };

    let towers = [
        "model.vision_model.",
        "vision_tower.vision_model.",
        "model.vision_tower.vision_model.",
        "vision_tower.",
        "model.vision_tower.",
    ];
    let mut vision = under(&towers, &[]);
    let in_tower = config.vision_family.keys().renames.into_iter().chain(shared_keys().renames);
    let relative = |(ours, theirs): (&'static str, &'static str)| {
        (ours.trim_start_matches("vision.encoder."), theirs.trim_start_matches("vision_model."))
    };
    vision.renames = in_tower.map(relative).collect();

    let connector = if config.is_tiled {
        under(&["model.connector."], &[("layers.0.", "modality_projection.proj.")])
    } else {
        under(
            &["multi_modal_projector.", "model.multi_modal_projector."],
            &[("layers.0.", "linear_1."), ("layers.1.", "linear_2.")],
        )
    };
    let decoders = ["model.text_model.", "language_model.model.", "model.language_model."];
    let heads = ["lm_head.", "language_model.lm_head."];
    let head = if config.is_tied { under(&decoders, &[("weight", "embed_tokens.weight")]) } else { under(&heads, &[]) };
    let mut ignored = vec!["position_ids", "rotary_emb.inv_freq", "vision_model.head.", "vision_tower.head."];
    ignored.extend(config.is_tied.then_some("lm_head."));
    let parts = vec![
        ("vision.", vision),
        ("connector.", connector),
        ("language.head.", head),
        ("language.", under(&decoders, &LLAMA)),
    ];
    KeyMap { parts, ignored, ..KeyMap::default() }
}

const LLAMA: [(&str, &str); 12] = [
    ("words", "embed_tokens.weight"),
    ("transformer.output_norm.", "norm."),
    ("transformer.blocks.", "layers."),
    ("attention.norm.", "input_layernorm."),
    ("attention.sublayer.query.", "self_attn.q_proj."),
    ("attention.sublayer.key.", "self_attn.k_proj."),
    ("attention.sublayer.value.", "self_attn.v_proj."),
    ("attention.sublayer.output.", "self_attn.o_proj."),
    ("feed_forward.norm.", "post_attention_layernorm."),
    ("feed_forward.sublayer.gate.", "mlp.gate_proj."),
    ("feed_forward.sublayer.up.", "mlp.up_proj."),
    ("feed_forward.sublayer.down.", "mlp.down_proj."),
];
