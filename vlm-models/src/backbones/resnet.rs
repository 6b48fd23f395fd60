//! ResNet.

use std::path::Path;

use burn::tensor::Device;
use serde::Deserialize;
use serde_json::{Value, json};
use vlm_core::ops::Activation;
use vlm_data::picture::ImageProcessor;
use vlm_encoders::{ResNet, ResNetConfig};

use super::{FromPretrained, Source};
use crate::image_settings::{self, Defaults};
use crate::settings::{Size, activation, with_defaults};
use crate::weights::{Checkpoint, KeyMap};
use crate::{ModelFiles, Result};

#[derive(Deserialize)]
struct Settings {
    num_channels: Size,
    embedding_size: Size,
    hidden_sizes: Vec<usize>,
    depths: Vec<usize>,
    layer_type: LayerType,
    #[serde(deserialize_with = "activation")]
    hidden_act: Activation,
    downsample_in_first_stage: bool,
    downsample_in_bottleneck: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum LayerType {
    Basic,
    Bottleneck,
}

/// Loads transformers' ResNets, such as `microsoft/resnet-50`.
impl FromPretrained for ResNet {
    type Processor = ImageProcessor;

    fn from_files(files: &ModelFiles, device: &Device) -> Result<(Self, ImageProcessor)> {
        let source = Source::open(files)?;
        if source.model_type != "resnet" {
            return Err(source.unsupported("a ResNet in transformers' format, such as microsoft/resnet-50"));
        }
        let (config, (processor, _)) =
            (config(&source.path, &source.config)?, image_settings::read(files, Defaults::ConvNext)?);
        let keys = KeyMap { renames: NAMES.into(), ignored: vec!["num_batches_tracked"], ..KeyMap::default() };
        Ok((source.load(files, |init| config.init(init), keys, "resnet.", device)?, processor))
    }
}

pub(super) fn config(path: &Path, given: &Value) -> Result<ResNetConfig> {
    let ResNetConfig { stem_width, widths, depths, .. } = ResNetConfig::resnet50();
    let defaults = json!({
        "num_channels": 3, "embedding_size": stem_width, "hidden_sizes": widths, "depths": depths, "hidden_act": "relu",
        "layer_type": "bottleneck", "downsample_in_first_stage": false, "downsample_in_bottleneck": false,
    });
    let settings: Settings = with_defaults(path, defaults, given)?;
    Ok(ResNetConfig::new(settings.embedding_size.0, settings.hidden_sizes, settings.depths)
        .with_bottleneck(settings.layer_type == LayerType::Bottleneck)
        .with_halve_first_stage(settings.downsample_in_first_stage)
        .with_halve_early(settings.downsample_in_bottleneck)
        .with_activation(settings.hidden_act)
        .with_channels(settings.num_channels.0))
}

/// The widths and depths of four stages, from the shapes of each `(stage, block)`'s last `kernel`.
pub(super) fn stages(
    checkpoint: &Checkpoint,
    kernel: impl Fn(usize, usize) -> String,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let depth = |stage| (0..).take_while(|&block| checkpoint.has(&kernel(stage, block))).count();
    (0..4).map(|stage| Ok((checkpoint.size(&kernel(stage, 0), 0)?, depth(stage)))).collect()
}

pub(super) const NAMES: [(&str, &str); 6] = [
    ("stem.", "embedder.embedder."),
    ("stages.", "encoder.stages."),
    (".convolutions.", ".layer."),
    (".residual_blocks.", ".layers."),
    (".convolution_kernel", ".convolution.weight"),
    (".batch_norm.", ".normalization."),
];

pub(super) const TIMM_NAMES: [(&str, &str); 14] = [
    ("stem.convolution_kernel", "conv1.weight"),
    ("stem.batch_norm.", "bn1."),
    ("stages.0.residual_blocks.", "layer1."),
    ("stages.1.residual_blocks.", "layer2."),
    ("stages.2.residual_blocks.", "layer3."),
    ("stages.3.residual_blocks.", "layer4."),
    ("convolutions.0.convolution_kernel", "conv1.weight"),
    ("convolutions.1.convolution_kernel", "conv2.weight"),
    ("convolutions.2.convolution_kernel", "conv3.weight"),
    ("convolutions.0.batch_norm.", "bn1."),
    ("convolutions.1.batch_norm.", "bn2."),
    ("convolutions.2.batch_norm.", "bn3."),
    ("shortcut.convolution_kernel", "downsample.0.weight"),
    ("shortcut.batch_norm.", "downsample.1."),
];
