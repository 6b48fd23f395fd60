use std::path::PathBuf;

use serde_json::Value;
use vlm_core::Text;
use vlm_data::files::{read_json, read_text};
use vlm_data::picture::{ImageProcessor, ImageSource, Tiles, Tiling};
use vlm_data::text::{ChatTemplate, TextProcessor, TokenIds, Tokenizer};

use super::family::{Family, Pictures, Prompting};
use crate::settings::token_text;
use crate::{Error, ModelFiles, Result, image_settings};

/// In transformers' order of preference.
const TEMPLATE_FILES: [&str; 2] = ["chat_template.jinja", "chat_template.json"];

/// Prepares pictures and dialogues for one [`Multimodal`](super::Multimodal).
#[derive(Debug)]
pub struct MultimodalProcessor {
    /// Writes a dialogue as tokens.
    pub template: ChatTemplate,
    /// The ids that end an answer.
    pub stops: Vec<u32>,
    /// Prepares the question for a connector that reads it.
    pub questions: Option<TextProcessor>,
    images: ImageProcessor,
    /// With whether the checkpoint splits pictures by default.
    tiling: Option<(Tiling, bool)>,
    writing: fn(&str, [usize; 2]) -> String,
}

impl MultimodalProcessor {
    pub(super) fn read(files: &ModelFiles, family: &dyn Family, placeholder: u32) -> Result<Self> {
        let (Pictures { processor: images, tiling, path }, encoder) =
            (family.pictures(files)?, family.vision().encoder);
        image_settings::check_size(&images, encoder.image_size, encoder.patch_size).map_err(Error::settings(&path))?;

        let optional = |name| {
            Ok::<_, Error>(files.find_any(&[name])?.as_deref().map(read_json::<Value>).transpose()?.unwrap_or_default())
        };
        let (settings, path) = (optional("tokenizer_config.json")?, files.get("tokenizer.json")?);
        let tokenizer = Tokenizer::from_file(&path)?;
        let markers = ["bos_token", "eos_token"].map(|key| token_text(&settings[key]).unwrap_or_default().to_owned());
        let listed = optional("generation_config.json")?["eos_token_id"].clone();
        let listed = listed
            .as_array()
            .map_or(std::slice::from_ref(&listed), Vec::as_slice)
            .iter()
            .filter_map(|id| id.as_u64()?.try_into().ok());
        let stops: Vec<u32> = listed.chain(tokenizer.id(&markers[1])).collect();

        let Prompting { writing, template, pictures_lead, questions } = family.prompting(files)?;
        // A tokenizer's template may be that of the bare language model, which has no place for pictures.
        let fallback = settings["chat_template"].as_str().filter(|source| source.contains("image")).or(template);
        let (source, origin) = match (files.find_any(&TEMPLATE_FILES)?, fallback) {
            (None, Some(source)) => (source.into(), path),
            _ => read_template(files.get_any(&TEMPLATE_FILES)?)?,
        };
        let template = ChatTemplate::new(source, &origin, tokenizer, placeholder, markers)?;
        Ok(Self { template: template.with_leading_pictures(pictures_lead), stops, questions, images, tiling, writing })
    }

    /// Prepares a picture: in tiles if the model's own settings say so, and `may_split`.
    ///
    /// # Errors
    ///
    /// If the picture cannot be read.
    pub fn prepare(&self, source: &ImageSource, may_split: bool) -> vlm_data::Result<Tiles> {
        match self.tiling {
            Some((tiling, splits)) => tiling.prepare(&self.images, source, splits && may_split),
            None => self.images.prepare(source).map(Into::into),
        }
    }

    /// How a picture with this [`grid`](Tiles::grid) of tiles is written in a prompt, with a placeholder for each and for the whole.
    pub fn writing(&self, grid: [usize; 2]) -> String {
        (self.writing)(self.template.placeholder(), grid)
    }

    /// The question as the connector reads it; `None` if it does not.
    ///
    /// # Errors
    ///
    /// As [`TextProcessor::prepare`].
    pub fn question(&self, question: &str) -> vlm_data::Result<Option<Text>> {
        let ids = self.questions.as_ref().map(|questions| questions.prepare(question)).transpose()?;
        Ok(ids.map(|ids| TokenIds::stack([&ids]).expect("a prepared text has an id")))
    }
}

fn read_template(path: PathBuf) -> Result<(String, PathBuf)> {
    if path.ends_with(TEMPLATE_FILES[0]) {
        return Ok((read_text(&path)?, path));
    }
    let source = read_json::<Value>(&path)?["chat_template"].as_str().map(Into::into);
    Ok((source.ok_or_else(|| Error::settings(&path)("`chat_template` is missing"))?, path))
}
