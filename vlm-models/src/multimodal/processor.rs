use std::path::{Path, PathBuf};

use serde_json::Value;
use vlm_data::files::{read_json, read_text};
use vlm_data::picture::{ImageProcessor, ImageSource, Tiles, Tiling};
use vlm_data::text::{ChatTemplate, Tokenizer};

use super::config::Config;
use crate::{Error, ModelFiles, Result, image_settings};

/// LLaVA-1.5's prompt, for checkpoints from before chat templates.
const PLAIN_TEMPLATE: &str = "{% for message in messages %}{{ message.role | upper }}: \
    {% for part in message.content %}{{ '<image>\n' if part.type == 'image' else part.text + ' ' }}{% endfor %}{% endfor %}\
    {% if add_generation_prompt %}ASSISTANT:{% endif %}";

/// Prepares pictures and dialogues for one [`Multimodal`](super::Multimodal).
#[derive(Debug)]
pub struct MultimodalProcessor {
    /// Writes a dialogue as tokens.
    pub template: ChatTemplate,
    /// The ids that end an answer.
    pub stops: Vec<u32>,
    images: ImageProcessor,
    /// With whether the checkpoint splits pictures by default.
    tiling: Option<(Tiling, bool)>,
}

impl MultimodalProcessor {
    pub(super) fn read(files: &ModelFiles, config: &Config) -> Result<Self> {
        let (images, tiling, path) = if config.is_tiled {
            image_settings::read_tiled(files).map(|(images, tiling, path)| (images, Some(tiling), path))?
        } else {
            image_settings::read(files, config.vision_family.defaults().image_processor)
                .map(|(images, path)| (images, None, path))?
        };
        image_settings::check_size(&images, config.vision.image_size, config.vision.patch_size)
            .map_err(Error::settings(&path))?;

        let optional = |name| {
            Ok::<_, Error>(files.find_any(&[name])?.as_deref().map(read_json::<Value>).transpose()?.unwrap_or_default())
        };
        let (settings, tokenizer) =
            (optional("tokenizer_config.json")?, Tokenizer::from_file(&files.get("tokenizer.json")?)?);
        let markers = ["bos_token", "eos_token"]
            .map(|key| settings[key].as_str().or(settings[key]["content"].as_str()).unwrap_or_default().to_owned());
        let listed = optional("generation_config.json")?["eos_token_id"].clone();
        let listed = listed
            .as_array()
            .map_or(std::slice::from_ref(&listed), Vec::as_slice)
            .iter()
            .filter_map(|id| id.as_u64()?.try_into().ok());
        let stops: Vec<u32> = listed.chain(tokenizer.id(&markers[1])).collect();

        let (source, origin) = template_source(files, &settings, &config.path)?;
        Ok(Self {
            template: ChatTemplate::new(source, &origin, tokenizer, config.placeholder, markers)?,
            stops,
            images,
            tiling,
        })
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
    pub fn writing(&self, [rows, cols]: [usize; 2]) -> String {
        const FENCE: &str = "<fake_token_around_image>";

        let placeholder = self.template.placeholder();
        if self.tiling.is_none() {
            return placeholder.into();
        }
        let row =
            |row| (1..=cols).map(|col| format!("{FENCE}<row_{row}_col_{col}>{placeholder}")).collect::<String>() + "\n";
        let (parts, gap) = ((1..=rows).map(row).collect::<String>(), if rows > 0 { "\n" } else { "" });
        format!("{parts}{gap}{FENCE}<global-img>{placeholder}{FENCE}")
    }
}

/// In transformers' order of preference.
fn template_source(files: &ModelFiles, tokenizer_settings: &Value, config: &Path) -> Result<(String, PathBuf)> {
    let Some(path) = files.find_any(&["chat_template.jinja", "chat_template.json"])? else {
        // A tokenizer's template may be that of the bare language model, which has no place for pictures.
        let own = tokenizer_settings["chat_template"].as_str().filter(|source| source.contains("image"));
        return Ok((own.unwrap_or(PLAIN_TEMPLATE).into(), config.into()));
    };
    if path.ends_with("chat_template.jinja") {
        return Ok((read_text(&path)?, path));
    }
    let source = read_json::<Value>(&path)?["chat_template"].as_str().map(Into::into);
    Ok((source.ok_or_else(|| Error::settings(&path)("`chat_template` is missing"))?, path))
}
