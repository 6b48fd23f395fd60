//! LLaVA-1.5: a late state of CLIP's or SigLIP's encoder, and an MLP.

use serde::Deserialize;
use serde_json::json;
use vlm_adapters::ProjectorConfig;
use vlm_core::ops::Activation;
use vlm_core::{AnyConnector, Init};
use vlm_encoders::PatchEncoderConfig;

use super::family::{Assumed, Family, Pictures, Prompting, Vision, clip_like_keys, mlp_keys};
use crate::settings::activation;
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Result, families, image_settings};

/// For checkpoints from before chat templates.
const TEMPLATE: &str = "{% for message in messages %}{{ message.role | upper }}: \
    {% for part in message.content %}{{ '<image>\n' if part.type == 'image' else part.text + ' ' }}{% endfor %}{% endfor %}\
    {% if add_generation_prompt %}ASSISTANT:{% endif %}";

pub(super) struct Llava {
    tower: &'static dyn families::Family,
    encoder: PatchEncoderConfig,
    settings: Settings,
}

#[derive(Deserialize)]
struct Settings {
    vision_feature_layer: isize,
    vision_feature_select_strategy: String,
    multimodal_projector_bias: bool,
    #[serde(deserialize_with = "activation")]
    projector_hidden_act: Activation,
}

impl Llava {
    pub fn read(source: &Source) -> Result<Self> {
        let settings: Settings = source.settings(json!({
            "vision_feature_layer": -2, "vision_feature_select_strategy": "default",
            "multimodal_projector_bias": true, "projector_hidden_act": "gelu",
        }))?;
        let tower = source.config["vision_config"]["model_type"].as_str().unwrap_or("clip");
        let (tower, _) =
            families::find(tower).ok_or_else(|| source.unsupported_part(tower, "a CLIP or SigLIP vision encoder"))?;
        let encoder = tower.patch_encoder(&source.section("vision_config", tower.defaults().vision)?);
        if (settings.vision_feature_select_strategy == "default") != encoder.class_token {
            return Err(Error::settings(&source.path)(
                "`vision_feature_select_strategy` must keep exactly the patches",
            ));
        }
        Ok(Self { tower, encoder, settings })
    }
}

impl Family for Llava {
    fn vision(&self) -> Vision {
        Vision { encoder: self.encoder.clone(), state: Some(self.settings.vision_feature_layer) }
    }

    fn connector(&self, outputs: usize, init: &mut Init) -> vlm_core::Result<AnyConnector> {
        let projector = ProjectorConfig::new(self.encoder.transformer.block.width, outputs)
            .with_depth(2)
            .with_activation(self.settings.projector_hidden_act)
            .with_bias(self.settings.multimodal_projector_bias);
        projector.init(init).map(AnyConnector::new)
    }

    fn keys(&self) -> [KeyMap; 2] {
        [clip_like_keys(self.tower.keys()), mlp_keys()]
    }

    fn assumed(&self) -> Assumed {
        Assumed { placeholder: 32000, decoder: "llama", is_tied: false }
    }

    fn pictures(&self, files: &ModelFiles) -> Result<Pictures> {
        image_settings::read(files, self.tower.defaults().image_processor).map(Into::into)
    }

    fn prompting(&self, _: &ModelFiles) -> Result<Prompting> {
        Ok(Prompting { template: Some(TEMPLATE), ..Prompting::default() })
    }
}
