use std::path::PathBuf;

use vlm_core::{AnyConnector, Init};
use vlm_data::picture::{ImageProcessor, Tiling};
use vlm_data::text::TextProcessor;
use vlm_encoders::PatchEncoderConfig;

use super::{instruct_blip, intern_vl, llava, smol_vlm};
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{ModelFiles, Result, families};

/// What sets one family apart, with its config read. All have the same language models.
pub(super) trait Family {
    fn vision(&self) -> Vision;

    /// To a language model whose width is `outputs`.
    fn connector(&self, outputs: usize, init: &mut Init) -> vlm_core::Result<AnyConnector>;

    /// The names within the vision encoder, and those within the connector.
    fn keys(&self) -> [KeyMap; 2];

    /// Where the connector may stand in a checkpoint, as the releases of transformers have it.
    fn connector_prefixes(&self) -> &'static [&'static str] {
        &["multi_modal_projector.", "model.multi_modal_projector."]
    }

    fn assumed(&self) -> Assumed;

    fn pictures(&self, files: &ModelFiles) -> Result<Pictures>;

    fn prompting(&self, _files: &ModelFiles) -> Result<Prompting> {
        Ok(Prompting::default())
    }
}

pub(super) fn read(source: &Source) -> Result<Box<dyn Family>> {
    Ok(match source.model_type.as_str() {
        "idefics3" | "smolvlm" => Box::new(smol_vlm::SmolVlm::read(source)?),
        "llava" => Box::new(llava::Llava::read(source)?),
        "internvl" => Box::new(intern_vl::InternVl::read(source)?),
        "instructblip" => Box::new(instruct_blip::InstructBlip::read(source)?),
        _ => return Err(source.unsupported("a SmolVLM, Idefics3, LLaVA-1.5, InternVL or InstructBLIP model")),
    })
}

/// What transformers assumes where a config is silent.
pub(super) struct Assumed {
    /// The id that stands for a picture.
    pub placeholder: u32,
    /// The language model's `model_type`.
    pub decoder: &'static str,
    /// Whether the head is the word table.
    pub is_tied: bool,
}

#[derive(Clone)]
pub(super) struct Vision {
    pub encoder: PatchEncoderConfig,
    /// The state that is read, if it is not the encoder's output. Negative ones count from the last.
    pub state: Option<isize>,
}

pub(super) struct Pictures {
    pub processor: ImageProcessor,
    /// With whether the checkpoint splits pictures by default.
    pub tiling: Option<(Tiling, bool)>,
    /// The file that says so.
    pub path: PathBuf,
}

impl From<(ImageProcessor, PathBuf)> for Pictures {
    fn from((processor, path): (ImageProcessor, PathBuf)) -> Self {
        Self { processor, tiling: None, path }
    }
}

pub(super) struct Prompting {
    /// How a picture with a grid of tiles is written, given the placeholder for each of them and for the whole.
    pub writing: fn(&str, [usize; 2]) -> String,
    /// The template for a checkpoint that has none.
    pub template: Option<&'static str>,
    /// Whether pictures come before the start marker.
    pub pictures_lead: bool,
    /// Prepares the question for a connector that reads it.
    pub questions: Option<TextProcessor>,
}

impl Default for Prompting {
    fn default() -> Self {
        Self { writing: |placeholder, _| placeholder.into(), template: None, pictures_lead: false, questions: None }
    }
}

/// The names within a vision encoder that follows CLIP's, with `own` ones that apply first, as a dual encoder has them.
pub(super) fn clip_like_keys(own: KeyMap) -> KeyMap {
    let relative = |(ours, theirs): (&'static str, &'static str)| {
        (ours.trim_start_matches("vision.encoder."), theirs.trim_start_matches("vision_model."))
    };
    let renames = own.renames.into_iter().chain(families::shared_keys().renames).map(relative).collect();
    KeyMap { renames, ..own }
}

/// The names of a [`Projector`](vlm_adapters::Projector) with two maps.
pub(super) fn mlp_keys() -> KeyMap {
    vec![("norm.", "layer_norm."), ("layers.0.", "linear_1."), ("layers.1.", "linear_2.")].into()
}
