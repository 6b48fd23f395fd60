//! transformers' families that fuse the modalities. Each loads as a composed model, with the heads that its checkpoint has.

mod blip;
mod flava;
mod heads;
mod lxmert;
mod vilt;
mod visual_bert;

use vlm_core::layers::TransformerConfig;
use vlm_core::{PartConfig, Spec};
use vlm_encoders::TextTransformerConfig;
use vlm_objectives::WeightedSpec;

use crate::composed::spec;
use crate::source::Source;
use crate::weights::{Checkpoint, KeyMap};
use crate::{Design, ModelFiles, Preprocessing, Result};

const OBJECTIVES: [&str; 5] = ["objectives.0.", "objectives.1.", "objectives.2.", "objectives.3.", "objectives.4."];

pub(crate) fn find(model_type: &str) -> Option<&'static dyn Family> {
    Some(match model_type {
        "blip" => &blip::Blip,
        "flava" => &flava::Flava,
        "lxmert" => &lxmert::Lxmert,
        "vilt" => &vilt::Vilt,
        "visual_bert" => &visual_bert::VisualBert,
        _ => return None,
    })
}

/// What sets one family apart.
pub(crate) trait Family {
    fn preprocessing(&self, source: &Source, files: &ModelFiles) -> Result<Preprocessing>;

    /// Gives the vision encoder, the text encoder and the fusion, and tells `import` their names and the heads.
    fn parts(&self, source: &Source, import: &mut Import) -> Result<[Spec; 3]>;
}

/// A checkpoint on its way to being a composed model's.
pub(crate) struct Import {
    checkpoint: Checkpoint,
    keys: KeyMap,
    objectives: Vec<WeightedSpec>,
    /// The tokenizer's id for a hidden word.
    mask_id: u32,
}

pub(crate) fn import(family: &dyn Family, source: &Source, files: &ModelFiles) -> Result<(Design, Checkpoint, KeyMap)> {
    // The small files come first, so that a fault in them shows before the weights are downloaded.
    let mask_id = family.preprocessing(source, files)?.texts.and_then(|it| it.tokenizer.id("[MASK]")).unwrap_or(0);
    let mut import =
        Import { checkpoint: Checkpoint::open(files)?, keys: KeyMap::default(), objectives: Vec::new(), mask_id };
    // With no head, there may be no use for a pooler.
    import.ignore(&["position_ids", "pooler."]);
    import.checkpoint.strip(&format!("{}.", source.model_type));
    let [vision, text, fusion] = family.parts(source, &mut import)?;
    let mut design = Design::new(vision, text, fusion);
    design.objectives = import.objectives;
    Ok((design, import.checkpoint, import.keys))
}

impl Import {
    /// The names of the parameters whose paths have this `start`, unless an earlier one fits them.
    fn name(&mut self, start: &'static str, keys: KeyMap) {
        self.keys.parts.push((start, keys));
    }

    fn ignore(&mut self, names: &[&'static str]) {
        self.keys.ignored.extend(names);
    }

    /// Adds an objective, and gives the start of its parameters' paths.
    fn head(&mut self, config: impl PartConfig, keys: impl Into<KeyMap>) -> &'static str {
        let start = OBJECTIVES[self.objectives.len()];
        self.objectives.push(WeightedSpec { weight: 1.0, spec: spec(config) });
        self.name(start, keys.into());
        start
    }
}

/// A text encoder's embeddings alone, and its blocks, for a fusion that has those.
fn split(text: TextTransformerConfig) -> (TextTransformerConfig, TransformerConfig) {
    let embeddings = TransformerConfig { depth: 0, ..text.transformer.clone() };
    let blocks = text.transformer.clone().with_input_norm(false);
    (TextTransformerConfig { transformer: embeddings, causal: false, ..text }, blocks)
}
