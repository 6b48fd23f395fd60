//! InternVL: InternViT, a pixel shuffle, a norm and an MLP, over tiles.

use serde::Deserialize;
use serde_json::json;
use vlm_adapters::ProjectorConfig;
use vlm_core::layers::{NormKind, NormSpan};
use vlm_core::ops::Activation;
use vlm_core::{AnyConnector, Init};
use vlm_data::picture::Tiling;
use vlm_encoders::PatchEncoderConfig;

use super::family::{Assumed, Family, Pictures, Prompting, Vision, mlp_keys};
use crate::image_settings::{self, Defaults};
use crate::settings::{EncoderConfig, Size, activation};
use crate::source::Source;
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Result};

pub(super) struct InternVl {
    vision: Vision,
    shuffle: usize,
    activation: Activation,
}

#[derive(Deserialize)]
struct Settings {
    downsample_ratio: f64,
    vision_feature_layer: isize,
    vision_feature_select_strategy: String,
    #[serde(deserialize_with = "activation")]
    projector_hidden_act: Activation,
}

#[derive(Deserialize)]
struct VisionSettings {
    image_size: Sides,
    patch_size: Sides,
    attention_bias: bool,
    use_qk_norm: bool,
    norm_type: NormType,
    use_mean_pooling: bool,
    #[serde(flatten)]
    encoder: EncoderConfig,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be one size or two, up to 8192")]
enum Sides {
    One(Size<8192>),
    Two(Size<8192>, Size<8192>),
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum NormType {
    LayerNorm,
    RmsNorm,
}

#[derive(Deserialize)]
struct TileSettings {
    min_patches: Size<256>,
    max_patches: Size<256>,
}

impl InternVl {
    pub fn read(source: &Source) -> Result<Self> {
        let settings: Settings = source.settings(json!({
            "downsample_ratio": 0.5, "vision_feature_layer": -1, "vision_feature_select_strategy": "default",
            "projector_hidden_act": "gelu",
        }))?;
        let defaults = json!({
            "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16,
            "hidden_act": "gelu", "layer_norm_eps": 1e-6, "image_size": 448, "patch_size": 14,
            "attention_bias": false, "use_qk_norm": false, "norm_type": "layer_norm", "use_mean_pooling": true,
        });
        let encoder = source.section::<VisionSettings>("vision_config", defaults)?.encoder();
        if settings.vision_feature_select_strategy != "default" {
            return Err(Error::settings(&source.path)(
                "`vision_feature_select_strategy` must keep exactly the patches",
            ));
        }
        let state = Some(settings.vision_feature_layer).filter(|&state| state != -1);
        Ok(Self {
            vision: Vision { encoder: encoder.map_err(Error::settings(&source.path))?, state },
            shuffle: settings.downsample_ratio.recip() as usize,
            activation: settings.projector_hidden_act,
        })
    }
}

impl VisionSettings {
    fn encoder(self) -> Result<PatchEncoderConfig, &'static str> {
        let side = |sides| match sides {
            Sides::Two(height, width) if height.0 != width.0 => Err("`image_size` and `patch_size` must be square"),
            Sides::One(side) | Sides::Two(side, _) => Ok(side.0),
        };
        let mut transformer = self.encoder.transformer().with_output_norm(!self.use_mean_pooling);
        transformer.block = transformer
            .block
            .with_layer_scale(Some(0.1))
            .with_query_key_value_bias(self.attention_bias)
            .with_query_key_norm(self.use_qk_norm.then_some(NormSpan::Whole))
            .with_norm_kind((self.norm_type == NormType::RmsNorm).then_some(NormKind::RootMeanSquare));
        Ok(PatchEncoderConfig::new(side(self.image_size)?, side(self.patch_size)?, transformer))
    }
}

impl Family for InternVl {
    fn vision(&self) -> Vision {
        self.vision.clone()
    }

    fn connector(&self, outputs: usize, init: &mut Init) -> vlm_core::Result<AnyConnector> {
        let projector = ProjectorConfig::new(self.vision.encoder.transformer.block.width, outputs)
            .with_shuffle(self.shuffle)
            .with_norm(true)
            .with_depth(2)
            .with_activation(self.activation);
        projector.init(init).map(AnyConnector::new)
    }

    fn keys(&self) -> [KeyMap; 2] {
        let vision = vec![
            ("patches.", "embeddings.patch_embeddings.projection."),
            ("class_token", "embeddings.cls_token"),
            ("positions", "embeddings.position_embeddings"),
            ("transformer.output_norm.", "layernorm."),
            ("transformer.blocks.", "encoder.layer."),
            ("attention.norm.", "layernorm_before."),
            ("attention.sublayer.output.gain", "lambda_1"),
            ("sublayer.query.", "q_proj."),
            ("sublayer.key.", "k_proj."),
            ("sublayer.value.", "v_proj."),
            ("sublayer.output.", "projection_layer."),
            ("sublayer.query_norm.", "q_norm."),
            ("sublayer.key_norm.", "k_norm."),
            ("feed_forward.norm.", "layernorm_after."),
            ("feed_forward.sublayer.down.gain", "lambda_2"),
            ("feed_forward.sublayer.up.", "mlp.fc1."),
            ("feed_forward.sublayer.down.", "mlp.fc2."),
        ];
        [vision.into(), mlp_keys()]
    }

    fn assumed(&self) -> Assumed {
        Assumed { placeholder: 151667, decoder: "qwen2", is_tied: true }
    }

    /// transformers' processor splits pictures whatever `crop_to_patches` says in the file.
    fn pictures(&self, files: &ModelFiles) -> Result<Pictures> {
        let defaults = (Defaults::Blip, json!({"min_patches": 1, "max_patches": 12}));
        let (processor, tiles, path) = image_settings::read_with(files, defaults, |_: &TileSettings, _| {})?;
        let tiling = Tiling::NearestShape { least: tiles.min_patches.0 as u32, most: tiles.max_patches.0 as u32 };
        Ok(Pictures { processor, tiling: Some((tiling, true)), path })
    }

    fn prompting(&self, _: &ModelFiles) -> Result<Prompting> {
        let writing =
            |placeholder: &str, [rows, cols]: [usize; 2]| format!("<img>{}</img>", placeholder.repeat(rows * cols + 1));
        Ok(Prompting { writing, ..Prompting::default() })
    }
}
