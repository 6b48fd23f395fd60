use burn::tensor::Device;
use serde::Deserialize;
use serde_json::json;
use vlm_core::Init;

use super::decoder::{self, Decoder};
use super::family::{self, Assumed, Family, Vision};
use super::{Multimodal, MultimodalOrigin, MultimodalProcessor, smol_vlm};
use crate::source::Source;
use crate::weights::{self, Bindings, Checkpoint, KeyMap};
use crate::{Error, FromPretrained, ModelFiles, Result};

/// Families and releases of transformers nest the parts under different names.
const TOWERS: [&str; 6] = [
    "model.vision_model.",
    "vision_model.",
    "vision_tower.vision_model.",
    "model.vision_tower.vision_model.",
    "vision_tower.",
    "model.vision_tower.",
];
const DECODERS: [&str; 3] = ["model.text_model.", "language_model.model.", "model.language_model."];
const HEADS: [&str; 2] = ["lm_head.", "language_model.lm_head."];

#[derive(Deserialize)]
struct Settings {
    image_token_id: Option<u32>,
    image_token_index: u32,
    tie_word_embeddings: bool,
}

impl FromPretrained for Multimodal {
    type Processor = MultimodalProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, MultimodalProcessor)> {
        Self::read(files, device).map(|(model, processor, ..)| (model, processor))
    }
}

impl Multimodal {
    /// As [`from_files`](FromPretrained::from_files), with what saves it again. A word table that is tied to the head is frozen.
    ///
    /// # Errors
    ///
    /// As [`FromPretrained::pretrained`].
    pub fn for_training(files: &ModelFiles, device: &Device) -> Result<(Self, MultimodalProcessor, MultimodalOrigin)> {
        let (model, processor, checkpoint, bindings) = Self::read(files, device)?;
        let origin = MultimodalOrigin::new(files, checkpoint, bindings)?;
        Ok((origin.freeze_tied(model), processor, origin))
    }

    fn read(files: &ModelFiles, device: &Device) -> Result<(Self, MultimodalProcessor, Checkpoint, Bindings)> {
        let source = Source::open(files)?;
        let (family, decoder) = read(&source)?;
        let Assumed { placeholder, is_tied, .. } = family.assumed();
        let settings: Settings =
            source.settings(json!({"image_token_index": placeholder, "tie_word_embeddings": is_tied}))?;
        // The small files come first, so that a fault in them shows before the weights are downloaded.
        let placeholder = settings.image_token_id.unwrap_or(settings.image_token_index);
        let processor = MultimodalProcessor::read(files, &*family, placeholder)?;
        let model = assemble(&*family, &decoder, device).map_err(Error::settings(&source.path))?;
        let checkpoint = Checkpoint::open(files)?;
        let keys = keys(&*family, &checkpoint, settings.tie_word_embeddings || decoder.is_tied);
        let (model, bindings) = weights::load(model, &checkpoint, &keys)?;
        let model = model.cut(&*family).map_err(Error::settings(&source.path))?;
        files.remember();
        Ok((model, processor, checkpoint, bindings))
    }

    /// One with random weights, for timing: as the config among `files` describes it, or else SmolVLM-256M.
    ///
    /// # Errors
    ///
    /// If the config is not a multimodal language model's.
    pub fn random(files: Option<&ModelFiles>, device: &Device) -> Result<Self> {
        let source = files.map_or_else(|| Ok(smol_vlm::smallest()), Source::open)?;
        let (family, decoder) = read(&source)?;
        assemble(&*family, &decoder, device)
            .and_then(|model| model.cut(&*family))
            .map_err(Error::settings(&source.path))
    }

    /// Drops the vision encoder's blocks that are not read.
    fn cut(self, family: &dyn Family) -> vlm_core::Result<Self> {
        let Vision { encoder, state: Some(state) } = family.vision() else { return Ok(self) };
        let depth = encoder.transformer.depth as isize;
        vlm_core::Error::check_range("vision_feature_layer", state, -1 - depth..=depth)?;
        Ok(Self { vision: self.vision.up_to(state.rem_euclid(depth + 1) as usize)?, ..self })
    }
}

fn read(source: &Source) -> Result<(Box<dyn Family>, Decoder)> {
    let family = family::read(source)?;
    let decoder = Decoder::read(source, family.assumed().decoder)?;
    Ok((family, decoder))
}

fn assemble(family: &dyn Family, decoder: &Decoder, device: &Device) -> vlm_core::Result<Multimodal> {
    let init = &mut Init::new(device, 0);
    Ok(Multimodal {
        vision: family.vision().encoder.init(init)?,
        connector: family.connector(decoder.config.transformer.block.width, init)?,
        language: decoder.config.init(init)?,
    })
}

fn keys(family: &dyn Family, checkpoint: &Checkpoint, is_tied: bool) -> KeyMap {
    let find = |prefixes: &[&'static str]| {
        prefixes.iter().copied().find(|prefix| checkpoint.names().any(|name| name.starts_with(prefix)))
    };
    let under =
        |prefixes: &[&'static str], keys: KeyMap| KeyMap { prefix: find(prefixes).unwrap_or(prefixes[0]), ..keys };
    // As in transformers, a head that is stored is used, whatever the config says.
    let head = if is_tied && find(&HEADS).is_none() {
        under(&DECODERS, vec![("weight", "embed_tokens.weight")].into())
    } else {
        under(&HEADS, KeyMap::default())
    };
    let [vision, connector] = family.keys();
    let parts = vec![
        ("vision.", under(&TOWERS, vision)),
        ("connector.", under(family.connector_prefixes(), connector)),
        ("language.head.", head),
        ("language.", under(&DECODERS, decoder::keys())),
    ];
    let ignored = vec!["position_ids", "rotary_emb.inv_freq", "vision_model.head.", "vision_tower.head.", "mask_token"];
    KeyMap { parts, ignored, ..KeyMap::default() }
}
