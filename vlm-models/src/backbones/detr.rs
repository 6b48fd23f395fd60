//! DETR.

use burn::tensor::Device;
use serde::Deserialize;
use serde_json::{Value, json};
use vlm_core::layers::TransformerConfig;
use vlm_core::ops::Activation;
use vlm_data::picture::ImageProcessor;
use vlm_encoders::{Detr, DetrConfig, ResNetConfig};

use super::{FromPretrained, Source, resnet};
use crate::image_settings::{self, Defaults};
use crate::settings::{Size, activation};
use crate::weights::KeyMap;
use crate::{Error, ModelFiles, Result};

/// What a detector needs before and after its network.
#[derive(Debug, Clone)]
pub struct DetectorProcessor {
    /// Scales a picture, keeping its proportions.
    pub images: ImageProcessor,
    /// Each class's name. The background, which comes after them, has none.
    pub labels: Vec<String>,
}

#[derive(Deserialize)]
struct Settings {
    d_model: Size,
    num_queries: Size,
    encoder_layers: Size<1024>,
    encoder_attention_heads: Size,
    encoder_ffn_dim: Size,
    decoder_layers: Size<1024>,
    decoder_attention_heads: Size,
    decoder_ffn_dim: Size,
    #[serde(deserialize_with = "activation")]
    activation_function: Activation,
    position_embedding_type: String,
    dilation: bool,
}

/// Loads DETR over a ResNet, such as `facebook/detr-resnet-50`.
impl FromPretrained for Detr {
    type Processor = DetectorProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, DetectorProcessor)> {
        let source = Source::open(files)?;
        if source.model_type != "detr" {
            return Err(source.unsupported("a DETR model, such as facebook/detr-resnet-50"));
        }
        let settings: Settings = source.settings(json!({
            "d_model": 256, "num_queries": 100, "activation_function": "relu",
            "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048,
            "decoder_layers": 6, "decoder_attention_heads": 8, "decoder_ffn_dim": 2048,
            "position_embedding_type": "sine", "dilation": false,
        }))?;
        if settings.dilation || settings.position_embedding_type != "sine" {
            let problem =
                "`dilation` and learned positions are not supported; use a model like facebook/detr-resnet-50";
            return Err(Error::content(&source.path, problem));
        }
        let labels = source.labels()?;
        let transformer = |depth: Size<1024>, heads: Size, hidden_width: Size| {
            let mut transformer =
                TransformerConfig::post_norm(settings.d_model.0, heads.0, depth.0).with_input_norm(false);
            (transformer.block.hidden_width, transformer.block.activation) =
                (hidden_width.0, settings.activation_function);
            transformer
        };
        let (backbone, backbone_names) = backbone(&source)?;
        let config = DetrConfig::new(
            backbone,
            transformer(settings.encoder_layers, settings.encoder_attention_heads, settings.encoder_ffn_dim),
            transformer(settings.decoder_layers, settings.decoder_attention_heads, settings.decoder_ffn_dim)
                .with_output_norm(true),
            settings.num_queries.0,
            labels.len(),
        );
        let (images, _) = image_settings::read(files, Defaults::Detr)?;
        let keys = KeyMap {
            renames: [backbone_names, &NAMES].concat(),
            ignored: vec!["num_batches_tracked"],
            ..KeyMap::default()
        };
        let network = source.load(files, |init| config.init(init), keys, "", device)?;
        Ok((network, DetectorProcessor { images, labels }))
    }
}

/// A backbone is one of transformers' own, described in full, or one of timm's, by name.
fn backbone(source: &Source) -> Result<(ResNetConfig, &'static [(&'static str, &'static str)])> {
    let described = &source.config["backbone_config"];
    if described["model_type"] == "resnet" {
        return Ok((resnet::config(&source.path, described)?, &resnet::NAMES));
    }
    let name = [&described["backbone"], &described["model_type"], &source.config["backbone"]]
        .into_iter()
        .find_map(Value::as_str);
    let depths = match name.unwrap_or("resnet50") {
        "resnet50" => [3, 4, 6, 3],
        "resnet101" => [3, 4, 23, 3],
        other => {
            return Err(Error::content(
                &source.path,
                format!("the backbone {other:?} is not supported; use one over a ResNet"),
            ));
        }
    };
    Ok((ResNetConfig { depths: depths.into(), ..ResNetConfig::resnet50() }, &resnet::TIMM_NAMES))
}

const NAMES: [(&str, &str); 19] = [
    ("backbone.", "model.backbone.conv_encoder.model."),
    ("projection.", "model.input_projection."),
    ("queries", "model.query_position_embeddings.weight"),
    ("encoder.blocks.", "model.encoder.layers."),
    ("decoder.blocks.", "model.decoder.layers."),
    ("decoder.output_norm.", "model.decoder.layernorm."),
    ("classes.", "class_labels_classifier."),
    ("boxes.", "bbox_predictor.layers."),
    ("cross_attention.sublayer.", "encoder_attn."),
    ("cross_attention.norm.", "encoder_attn_layer_norm."),
    ("attention.sublayer.", "self_attn."),
    ("attention.norm.", "self_attn_layer_norm."),
    ("attn.query.", "attn.q_proj."),
    ("attn.key.", "attn.k_proj."),
    ("attn.value.", "attn.v_proj."),
    ("attn.output.", "attn.out_proj."),
    ("feed_forward.sublayer.up.", "fc1."),
    ("feed_forward.sublayer.down.", "fc2."),
    ("feed_forward.norm.", "final_layer_norm."),
];
