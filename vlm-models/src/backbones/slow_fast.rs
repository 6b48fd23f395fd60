//! PyTorchVideo's `slowfast_r50`.

use std::path::Path;

use burn::tensor::Device;
use vlm_core::Init;
use vlm_data::picture::{Filter, ImageProcessorConfig, Resize, Size};
use vlm_encoders::{ResNetConfig, SlowFast, SlowFastConfig};

use super::{FromWeights, VideoProcessor, resnet};
use crate::weights::{self, Checkpoint, KeyMap};
use crate::{Error, Result};

/// Loads PyTorchVideo's `slowfast_r50`, whose file is `SLOWFAST_8x8_R50.pyth`.
impl FromWeights for SlowFast {
    type Processor = VideoProcessor;

    fn from_weights(path: &Path, device: &Device) -> Result<(Self, VideoProcessor)> {
        let mut checkpoint = Checkpoint::open_file(path)?;
        checkpoint.strip("model_state.");
        if !checkpoint.has("blocks.0.multipathway_fusion.") {
            return Err(Error::content(
                path,
                "is not a SlowFast that is read here; give PyTorchVideo's `slowfast_r50`",
            ));
        }
        let last_kernel = |stage, block| {
            format!("blocks.{}.multipathway_blocks.0.res_blocks.{block}.branch2.conv_c.weight", stage + 1)
        };
        let (widths, depths) = resnet::stages(&checkpoint, last_kernel)?;
        let [slow, fast] =
            [0, 1].map(|path| checkpoint.size(&format!("blocks.0.multipathway_blocks.{path}.conv.weight"), 0));
        let slow = slow?;
        let config = SlowFastConfig::new()
            .with_channel_ratio(slow / fast?.max(1))
            .with_slow(ResNetConfig::new(slow, widths, depths));
        let network = config.init(&mut Init::new(device, 0)).map_err(Error::settings(path))?;
        let images = ImageProcessorConfig {
            resize: Resize::ShortestSide(256),
            filter: Filter::Linear,
            crop: Some(Size { width: 256, height: 256 }),
            rescale: 1.0 / 255.0,
            mean: [0.45; 3],
            deviation: [0.225; 3],
        };
        let processor =
            VideoProcessor { images: images.init().map_err(Error::settings(path))?, frames: 32, labels: Vec::new() };
        let keys = KeyMap {
            renames: NAMES.into(),
            ignored: vec!["num_batches_tracked", ".proj.", "optimizer_state."],
            ..KeyMap::default()
        };
        Ok((weights::load(network, &checkpoint, &keys)?.0, processor))
    }
}

/// There, a lateral connection ends the stage before, and the stems are stage 0.
const NAMES: [(&str, &str); 18] = [
    ("stages.0.pathways.", "blocks.1.multipathway_blocks."),
    ("stages.1.pathways.", "blocks.2.multipathway_blocks."),
    ("stages.2.pathways.", "blocks.3.multipathway_blocks."),
    ("stages.3.pathways.", "blocks.4.multipathway_blocks."),
    ("stages.", "blocks."),
    ("stems.", "blocks.0.multipathway_blocks."),
    ("residual_blocks.", "res_blocks."),
    ("convolution_kernel", "conv.weight"),
    ("batch_norm.", "norm."),
    ("lateral.conv.", "multipathway_fusion.conv_fast_to_slow."),
    ("lateral.", "multipathway_fusion."),
    ("shortcut.", "branch1_"),
    ("convolutions.0.conv.", "branch2.conv_a."),
    ("convolutions.1.conv.", "branch2.conv_b."),
    ("convolutions.2.conv.", "branch2.conv_c."),
    ("convolutions.0.norm.", "branch2.norm_a."),
    ("convolutions.1.norm.", "branch2.norm_b."),
    ("convolutions.2.norm.", "branch2.norm_c."),
];
