//! torchvision's `fasterrcnn_resnet50_fpn`.

use std::path::Path;

use burn::tensor::Device;
use vlm_core::Init;
use vlm_core::layers::Convolution;
use vlm_data::picture::{Filter, ImageProcessorConfig, Resize};
use vlm_encoders::{FasterRcnn, FasterRcnnConfig, ResNetConfig};

use super::{DetectorProcessor, FromWeights, resnet};
use crate::weights::{self, Checkpoint, KeyMap};
use crate::{Error, Result};

/// Loads torchvision's `fasterrcnn_resnet50_fpn`, as it is published or fine-tuned. With 91 classes, they are COCO's.
impl FromWeights for FasterRcnn {
    type Processor = DetectorProcessor;

    fn from_weights(path: &Path, device: &Device) -> Result<(Self, DetectorProcessor)> {
        let mut checkpoint = Checkpoint::open_file(path)?;
        // torchvision's training script saves it so, beside the optimiser.
        checkpoint.strip("model.");
        if !checkpoint.has("roi_heads.box_head.fc6.") {
            return Err(Error::content(
                path,
                "is not a Faster R-CNN that is read here; give torchvision's `fasterrcnn_resnet50_fpn`",
            ));
        }
        let is_early = checkpoint.has("rpn.head.conv.weight");
        checkpoint.rename(|name| match name.rsplit_once(".0.") {
            Some((layer, end)) if !is_early && name.starts_with("backbone.fpn.") => format!("{layer}.{end}"),
            _ => name.replace("rpn.head.conv.0.0.", "rpn.head.conv."),
        });
        let config = config(&checkpoint)?;
        checkpoint.reshape("roi_heads.box_head.fc6.weight", &[config.feature_width, config.pyramid_width, 7, 7]);
        let is_coco = config.classes == COCO.len();
        if is_early && is_coco {
            without_epsilon(&mut checkpoint)?;
        }
        let network = config.init(&mut Init::new(device, 0)).map_err(Error::settings(path))?;
        let images = ImageProcessorConfig {
            resize: Resize::Fitted { shortest: 800, longest: 1333 },
            filter: Filter::Linear,
            crop: None,
            rescale: 1.0 / 255.0,
            mean: [0.485, 0.456, 0.406],
            deviation: [0.229, 0.224, 0.225],
        };
        let labels =
            (0..config.classes).map(|class| if is_coco { COCO[class].into() } else { format!("LABEL_{}", class + 1) });
        let processor =
            DetectorProcessor { images: images.init().map_err(Error::settings(path))?, labels: labels.collect() };
        Ok((weights::load(network, &checkpoint, &keys())?.0, processor))
    }
}

fn config(checkpoint: &Checkpoint) -> Result<FasterRcnnConfig> {
    let (widths, depths) =
        resnet::stages(checkpoint, |stage, block| format!("backbone.body.layer{}.{block}.conv3.weight", stage + 1))?;
    Ok(FasterRcnnConfig::new(checkpoint.size("roi_heads.box_predictor.cls_score.weight", 0)?.saturating_sub(1))
        .with_backbone(ResNetConfig::new(checkpoint.size("backbone.body.conv1.weight", 0)?, widths, depths))
        .with_pyramid_width(checkpoint.size("rpn.head.conv.weight", 0)?)
        .with_feature_width(checkpoint.size("roi_heads.box_head.fc6.weight", 0)?))
}

/// The published weights were trained with norms that add nothing to the variance, and torchvision runs them so.
fn without_epsilon(checkpoint: &mut Checkpoint) -> Result<()> {
    let variances: Vec<String> =
        checkpoint.names().filter(|name| name.ends_with("running_var")).map(Into::into).collect();
    variances.iter().try_for_each(|name| {
        let values = checkpoint.row(name, 0, checkpoint.size(name, 0)?)?;
        checkpoint.put(name.clone(), &[values.iter().map(|variance| variance - Convolution::EPSILON as f32).collect()]);
        Ok(())
    })
}

fn keys() -> KeyMap {
    let own = vec![
        ("convolution_kernel", "weight"),
        ("pyramid.laterals.", "backbone.fpn.inner_blocks."),
        ("pyramid.smoothers.", "backbone.fpn.layer_blocks."),
        ("proposer.", "rpn.head.conv."),
        ("objectness.", "rpn.head.cls_logits."),
        ("anchor_changes.", "rpn.head.bbox_pred."),
        ("pooled.", "roi_heads.box_head.fc6."),
        ("feature.", "roi_heads.box_head.fc7."),
        ("classes.", "roi_heads.box_predictor.cls_score."),
        ("box_changes.", "roi_heads.box_predictor.bbox_pred."),
    ];
    let backbone = KeyMap::from(resnet::TIMM_NAMES.to_vec()).under("backbone.body.");
    KeyMap { parts: vec![("backbone.", backbone)], ignored: vec!["num_batches_tracked", "optimizer."], ..own.into() }
}

/// The categories by their numbers, from 1. Ten were never annotated.
#[rustfmt::skip]
const COCO: [&str; 90] = [
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "N/A", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "N/A", "backpack",
    "umbrella", "N/A", "N/A", "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard",
    "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle", "N/A",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich",
    "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
    "potted plant", "bed", "N/A", "dining table", "N/A", "N/A", "toilet", "N/A", "tv",
    "laptop", "mouse", "remote", "keyboard", "cell phone", "microwave", "oven", "toaster", "sink",
    "refrigerator", "N/A", "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
];
