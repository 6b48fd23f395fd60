//! Faster R-CNN, with the thresholds of torchvision's.

mod boxes;
mod pyramid;

use boxes::{ANCHOR_SHAPES, Candidate};
use burn::config::Config;
use burn::module::Module;
use burn::tensor::ops::PadMode;
use burn::tensor::{Tensor, TensorData, activation};
use pyramid::{Filter, Pyramid};
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::ops::{self, Activation, RoiAlign};
use vlm_core::{Error, Init, Result, Visual};

use crate::{ResNet, ResNetConfig, cells};

const POOLING: RoiAlign = RoiAlign { bins: [7, 7], samples: Some(2), aligned: false };
/// The most proposals from each level, and again from all.
const PROPOSALS: usize = 1000;
const DETECTIONS: usize = 100;
const RELU: Option<Activation> = Some(Activation::Relu);

/// The settings of a [`FasterRcnn`].
#[derive(Config, Debug)]
pub struct FasterRcnnConfig {
    /// The kinds of object, not counting the background.
    pub classes: usize,
    /// The convolutional network, of four stages.
    #[config(default = "ResNetConfig::resnet50()")]
    pub backbone: ResNetConfig,
    /// The channels of the feature pyramid.
    #[config(default = 256)]
    pub pyramid_width: usize,
    /// The width of a region's feature.
    #[config(default = 1024)]
    pub feature_width: usize,
}

impl FasterRcnnConfig {
    /// Creates the detector.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or the backbone's strides are not 4 to 32.
    pub fn init(&self, init: &mut Init) -> Result<FasterRcnn> {
        let &Self { classes, pyramid_width: width, feature_width, .. } = self;
        Error::check_sizes(&[("classes", classes), ("pyramid_width", width), ("feature_width", feature_width)])?;
        let backbone = self.backbone.init(init)?;
        if (self.backbone.widths.len(), backbone.stride()) != (4, 32) {
            return Err(Error::Config {
                field: "backbone",
                problem: "must have four stages, of strides 4 to 32".into(),
            });
        }
        Ok(FasterRcnn {
            backbone,
            pyramid: Pyramid::new(&self.backbone.widths, width, init),
            proposer: Filter::new(width, width, 3, init),
            objectness: LinearConfig::new(width, ANCHOR_SHAPES.len()).init(init),
            anchor_changes: LinearConfig::new(width, 4 * ANCHOR_SHAPES.len()).init(init),
            pooled: Filter::new(width, feature_width, POOLING.bins[0], init),
            feature: LinearConfig::new(feature_width, feature_width).init(init),
            classes: LinearConfig::new(feature_width, classes + 1).init(init),
            box_changes: LinearConfig::new(feature_width, 4 * (classes + 1)).init(init),
            config: self.clone(),
        })
    }
}

/// The two-stage detector over a feature pyramid: anchors propose boxes, and each is then pooled, classified and refined. It is not trained here.
#[derive(Module, Debug)]
pub struct FasterRcnn {
    backbone: ResNet,
    pyramid: Pyramid,
    proposer: Filter,
    objectness: Linear,
    anchor_changes: Linear,
    pooled: Filter,
    feature: Linear,
    classes: Linear,
    box_changes: Linear,
    #[module(skip)]
    config: FasterRcnnConfig,
}

/// An object that a detector found.
#[derive(Debug, Clone, PartialEq)]
pub struct Found {
    /// The number of its class.
    pub class: usize,
    /// Its left, top, right and bottom, as fractions of the picture.
    pub corners: [f32; 4],
    /// The detector's own description of it.
    pub feature: Vec<f32>,
    /// Each class's probability, and last the background's.
    pub distribution: Vec<f32>,
}

impl FasterRcnn {
    /// The width of a region's feature.
    pub fn feature_width(&self) -> usize {
        self.config.feature_width
    }

    /// The objects in one picture whose probability is above `threshold`, the likeliest first. One region may be found as several classes.
    ///
    /// # Errors
    ///
    /// If the input is not one picture, the device fails, or the weights give numbers that are not finite.
    pub fn detect(&self, input: &Visual, threshold: f32) -> Result<Vec<Found>> {
        let pixels = cells::pixels(input, self.config.backbone.channels, 1)?;
        let ([batch, _, height, width], device) = (pixels.dims(), pixels.device());
        Error::check_range("batch", batch, 1..=1)?;
        let padded = [height, width].map(|side| side.next_multiple_of(self.backbone.stride()));
        let pixels = pixels.pad([(0, padded[0] - height), (0, padded[1] - width)], PadMode::Constant(0.0));
        let size = [width as f32, height as f32];
        ops::among_workers(&device, || {
            let levels = self.pyramid.forward(self.backbone.grids(pixels).collect());
            let proposals = self.propose(&levels, padded, size)?;
            if proposals.is_empty() {
                return Ok(Vec::new());
            }
            let pooled =
                TensorData::new(pool(&levels[..4], &proposals)?, [1, proposals.len(), 49 * self.config.pyramid_width]);
            let features = ops::linear(
                Tensor::from_data(pooled, &device),
                &[self.pooled.fused(RELU), self.feature.fused(RELU, None)],
            );
            self.classify(features, &proposals, size, threshold)
        })
    }

    fn propose(&self, levels: &[Tensor<4>], padded: [usize; 2], size: [f32; 2]) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for (level, grid) in levels.iter().enumerate() {
            let ([_, rows, cols, _], seen) = (grid.dims(), self.proposer.forward(grid.clone(), RELU));
            let (scores, changes) =
                (read(self.objectness.forward(seen.clone()))?, read(self.anchor_changes.forward(seen))?);
            let mut best: Vec<_> = (0..scores.len()).collect();
            best.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            candidates.extend(best.into_iter().take(PROPOSALS).filter_map(|source| {
                let (cell, shape) = (source / ANCHOR_SHAPES.len(), ANCHOR_SHAPES[source % ANCHOR_SHAPES.len()]);
                let centre = [cell % cols * (padded[1] / cols), cell / cols * (padded[0] / rows)].map(|it| it as f32);
                let anchor = boxes::anchor(centre, (32 << level) as f32, shape);
                let corners = boxes::refine(anchor, changes.as_chunks().0[source], size, 1e-3)?;
                Some(Candidate { corners, score: scores[source], group: level, source })
            }));
        }
        Ok(boxes::suppress(candidates, 0.7, PROPOSALS))
    }

    fn classify(
        &self,
        features: Tensor<3>,
        proposals: &[Candidate],
        size: [f32; 2],
        threshold: f32,
    ) -> Result<Vec<Found>> {
        // The network's first class is the background.
        let (classes, width) = (self.config.classes + 1, self.config.feature_width);
        let scores = read(activation::softmax(self.classes.forward(features.clone()), 2))?;
        let (changes, features) = (read(self.box_changes.forward(features.clone()))?, read(features)?);
        let candidates = (0..scores.len()).filter(|&at| at % classes > 0 && scores[at] > threshold).filter_map(|at| {
            let ([x, y, across, down], source) = (changes.as_chunks().0[at], at / classes);
            let corners =
                boxes::refine(proposals[source].corners, [x / 10.0, y / 10.0, across / 5.0, down / 5.0], size, 1e-2)?;
            Some(Candidate { corners, score: scores[at], group: at % classes, source })
        });
        let found = boxes::suppress(candidates.collect(), 0.5, DETECTIONS).into_iter().map(|it| {
            let mut distribution = scores[it.source * classes..][..classes].to_vec();
            distribution.rotate_left(1);
            let corners = std::array::from_fn(|at| it.corners[at] / size[at % 2]);
            Found { class: it.group - 1, corners, feature: features[it.source * width..][..width].into(), distribution }
        });
        Ok(found.collect())
    }
}

/// Each proposal's bins, from the level that suits its size: one of 224 pixels from the third.
fn pool(levels: &[Tensor<4>], proposals: &[Candidate]) -> Result<Vec<f32>> {
    let grids = levels.iter().cloned().map(read).collect::<Result<Vec<_>>>()?;
    let bins = proposals.iter().map(|&Candidate { corners: corners @ [left, top, right, bottom], .. }| {
        let level = ((2.0 + (((right - left) * (bottom - top)).sqrt() / 224.0).log2() + 1e-6) as usize).min(3);
        let [_, rows, cols, channels] = levels[level].dims();
        POOLING.pool_one(&grids[level], [rows, cols, channels], corners.map(|edge| edge / (4 << level) as f32))
    });
    Ok(bins.collect::<Vec<_>>().concat())
}

fn read<const D: usize>(values: Tensor<D>) -> Result<Vec<f32>> {
    let data = values
        .try_into_data()
        .map_err(|cause| Error::Device(format!("the device failed ({cause}); choose another")))?;
    let values = data.convert::<f32>().as_slice::<f32>().expect("it is f32").to_vec();
    match values.iter().all(|value| value.is_finite()) {
        true => Ok(values),
        false => {
            Err(Error::Input("the detector gives numbers that are not finite; get a fresh copy of its weights".into()))
        }
    }
}
