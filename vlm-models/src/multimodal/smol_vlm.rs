//! SmolVLM and Idefics3: SigLIP's encoder, a pixel shuffle and one linear map, over tiles.

use serde::Deserialize;
use serde_json::{Value, json};
use vlm_adapters::ProjectorConfig;
use vlm_core::{AnyConnector, Init};
use vlm_data::picture::Tiling;
use vlm_encoders::PatchEncoderConfig;

use super::family::{Assumed, Family, Pictures, Prompting, Vision, clip_like_keys};
use crate::families::{Family as _, Siglip};
use crate::image_settings::{self, Defaults};
use crate::settings::Size;
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{ModelFiles, Result};

pub(super) struct SmolVlm {
    encoder: PatchEncoderConfig,
    shuffle: usize,
}

#[derive(Deserialize)]
struct Settings {
    scale_factor: Size<64>,
}

#[derive(Deserialize)]
struct TileSettings {
    size: Longest,
    max_image_size: Longest,
    do_image_splitting: bool,
}

#[derive(Deserialize)]
struct Longest {
    longest_edge: Size<4096>,
}

/// The sizes of SmolVLM-256M.
pub(super) fn smallest() -> Source {
    let config = json!({
        "scale_factor": 4,
        "vision_config": {"hidden_size": 768, "num_attention_heads": 12, "image_size": 512, "patch_size": 16},
        "text_config": {
            "vocab_size": 49280, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
            "num_attention_heads": 9, "num_key_value_heads": 3, "max_position_embeddings": 8192,
        },
    });
    Source { path: Default::default(), config, model_type: "idefics3".into() }
}

impl SmolVlm {
    pub fn read(source: &Source) -> Result<Self> {
        let mut defaults = Siglip.defaults().vision;
        for (key, size) in [("hidden_size", 1152), ("num_attention_heads", 16), ("patch_size", 32)] {
            defaults[key] = size.into();
        }
        Ok(Self {
            encoder: Siglip.patch_encoder(&source.section("vision_config", defaults)?),
            shuffle: source.settings::<Settings>(json!({"scale_factor": 2}))?.scale_factor.0,
        })
    }
}

impl Family for SmolVlm {
    fn vision(&self) -> Vision {
        Vision { encoder: self.encoder.clone(), state: None }
    }

    fn connector(&self, outputs: usize, init: &mut Init) -> vlm_core::Result<AnyConnector> {
        let projector = ProjectorConfig::new(self.encoder.transformer.block.width, outputs);
        projector.with_bias(false).with_shuffle(self.shuffle).init(init).map(AnyConnector::new)
    }

    fn keys(&self) -> [KeyMap; 2] {
        [clip_like_keys(KeyMap::default()), vec![("layers.0.", "modality_projection.proj.")].into()]
    }

    fn connector_prefixes(&self) -> &'static [&'static str] {
        &["model.connector."]
    }

    fn assumed(&self) -> Assumed {
        Assumed { placeholder: 128257, decoder: "llama", is_tied: false }
    }

    fn pictures(&self, files: &ModelFiles) -> Result<Pictures> {
        let defaults = json!({"size": {"longest_edge": 1456}, "max_image_size": {"longest_edge": 364}, "do_image_splitting": true});
        let of_one_tile =
            |tiles: &TileSettings, given: &mut Value| given["size"] = tiles.max_image_size.longest_edge.0.into();
        let (processor, tiles, path) = image_settings::read_with(files, (Defaults::Idefics3, defaults), of_one_tile)?;
        let tiling = Tiling::LongestSide(tiles.size.longest_edge.0 as u32);
        Ok(Pictures { processor, tiling: Some((tiling, tiles.do_image_splitting)), path })
    }

    fn prompting(&self, _: &ModelFiles) -> Result<Prompting> {
        Ok(Prompting { writing, ..Prompting::default() })
    }
}

fn writing(placeholder: &str, [rows, cols]: [usize; 2]) -> String {
    const FENCE: &str = "<fake_token_around_image>";

    let row =
        |row| (1..=cols).map(|col| format!("{FENCE}<row_{row}_col_{col}>{placeholder}")).collect::<String>() + "\n";
    let (parts, gap) = ((1..=rows).map(row).collect::<String>(), if rows > 0 { "\n" } else { "" });
    format!("{parts}{gap}{FENCE}<global-img>{placeholder}{FENCE}")
}
