use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use burn::tensor::activation;
use vlm_core::{ClassScores, Visual, pack};
use vlm_data::Regions;
use vlm_data::picture::{Pixels, Size};
use vlm_encoders::{Detr, FasterRcnn, Found};
use vlm_models::{DetectorProcessor, FromWeights};

use crate::engine::{Engine, read_finite};
use crate::{Hub, ImageSource, LoadOptions, Result};

/// A pretrained DETR or Faster R-CNN, which finds objects in a photo and describes each as a region.
///
/// Share it between threads by reference, or by cloning, which copies no weights.
#[derive(Debug, Clone)]
pub struct Detector {
    model: Arc<(Network, DetectorProcessor)>,
    engine: Arc<Engine>,
    origin: (PathBuf, Hub),
    threshold: f32,
}

#[derive(Debug)]
enum Network {
    Detr(Box<Detr>),
    FasterRcnn(Box<FasterRcnn>),
}

/// The objects in one picture, the likeliest first.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Detections {
    /// The objects.
    pub objects: Vec<Detection>,
    /// The upright picture's size.
    pub size: Size,
    feature_width: usize,
}

/// One object.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// The name of its likeliest class, the background aside.
    pub label: String,
    /// That class's number.
    pub class: usize,
    /// That class's probability.
    pub score: f32,
    /// Its left, top, right and bottom, in the picture's pixels. They may lie a little outside.
    pub corners: [f32; 4],
    /// The detector's own description of it.
    pub feature: Vec<f32>,
    /// Each class's probability, and last the background's.
    pub distribution: Vec<f32>,
}

impl LoadOptions {
    /// Loads `model`, as [`Detector::load`] does. For a detector, [`Precision::Auto`](crate::Precision::Auto) is f32.
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`](crate::Embedder::load).
    pub fn load_detector(&self, model: impl AsRef<Path>) -> Result<Detector> {
        let (model, engine, options) = (model.as_ref(), self.engine()?, self.for_detector());
        let is_weights = |extension: &OsStr| ["pth", "pt", "safetensors"].iter().any(|known| extension == *known);
        let loaded = if model.is_file() || !model.is_dir() && model.extension().is_some_and(is_weights) {
            let (network, processor) = FasterRcnn::from_weights(model, &engine.device)?;
            (Network::FasterRcnn(engine.run(|| pack(network, options.precision)).into()), processor)
        } else {
            let (network, processor) = options.load_packed::<Detr>(&self.files(model)?, &engine)?;
            (Network::Detr(network.into()), processor)
        };
        Ok(Detector {
            model: loaded.into(),
            engine: engine.into(),
            origin: (model.into(), self.hub.clone()),
            threshold: 0.5,
        })
    }
}

impl Detector {
    /// Loads a DETR from a folder or by its name on the Hugging Face Hub, or torchvision's Faster R-CNN from its file. For other settings, see
    /// [`LoadOptions::load_detector`].
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`](crate::Embedder::load).
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::default().load_detector(model)
    }

    /// What a file of its features calls it: its kind, and a hash of its weights, which are read again.
    ///
    /// # Errors
    ///
    /// If they can no longer be read.
    pub fn extractor(&self) -> Result<String> {
        let kind = if matches!(self.model.0, Network::Detr(_)) { "DETR" } else { "Faster R-CNN" };
        super::named(kind, &self.origin.0, &self.origin.1)
    }

    /// Keeps objects whose score is above `threshold`; 0.5 unless set. With 0, DETR gives one for every query.
    #[must_use]
    pub fn with_threshold(self, threshold: f32) -> Self {
        Self { threshold, ..self }
    }

    /// The classes' names. The background's number is their count.
    pub fn labels(&self) -> &[String] {
        &self.model.1.labels
    }

    /// Finds the objects in a picture: a path, a file's bytes, or a decoded image.
    ///
    /// # Errors
    ///
    /// If the picture cannot be read.
    pub fn detect<'a>(&self, image: impl Into<ImageSource<'a>>) -> Result<Detections> {
        let image = image.into();
        self.engine.run(|| self.look_at(&self.model.1.images.prepare(&image)?))
    }

    fn look_at(&self, pixels: &Pixels) -> Result<Detections> {
        let (input, size) = (Visual::Pixels(Pixels::stack([pixels], &self.engine.device)?), pixels.original_size());
        let (found, feature_width) = match &self.model.0 {
            Network::Detr(network) => self.queries(network, &input)?,
            Network::FasterRcnn(network) => (network.detect(&input, self.threshold)?, network.feature_width()),
        };
        let sides = [size.width, size.height].map(|side| side as f32);
        let objects = found.into_iter().map(|Found { class, corners, feature, distribution }| Detection {
            label: self.labels()[class].clone(),
            class,
            score: distribution[class],
            corners: std::array::from_fn(|at| corners[at] * sides[at % 2]),
            feature,
            distribution,
        });
        let mut objects: Vec<_> = objects.collect();
        objects.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(Detections { objects, size, feature_width })
    }

    fn queries(&self, network: &Detr, input: &Visual) -> Result<(Vec<Found>, usize)> {
        let proposals = network.forward(input)?;
        let ([_, _, feature_width], classes) = (proposals.features.dims(), self.labels().len());
        let [features, distributions, boxes] =
            [proposals.features, activation::softmax(proposals.logits, 2), proposals.boxes].map(read_finite);
        let (features, distributions, boxes) = (features?, distributions?, boxes?);
        let queries = features.chunks(feature_width).zip(distributions.chunks(classes + 1)).zip(boxes.as_chunks().0);
        let found = queries.filter_map(|((feature, distribution), &[x, y, width, height])| {
            let class = (0..classes).max_by(|&a, &b| distribution[a].total_cmp(&distribution[b]))?;
            (distribution[class] > self.threshold || self.threshold <= 0.0).then(|| Found {
                class,
                corners: [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0],
                feature: feature.into(),
                distribution: distribution.into(),
            })
        });
        Ok((found.collect(), feature_width))
    }
}

impl Detections {
    /// Keeps the `most` likeliest regions, each under its likeliest class alone.
    #[must_use]
    pub fn best(mut self, most: usize) -> Self {
        for next in std::mem::take(&mut self.objects) {
            if self.objects.len() < most && self.objects.iter().all(|kept| kept.feature != next.feature) {
                self.objects.push(next);
            }
        }
        self
    }

    /// The objects as input for a [`RegionEncoder`](vlm_encoders::RegionEncoder).
    pub fn regions(&self) -> Regions {
        let sides = [self.size.width, self.size.height].map(|side| side as f32);
        let fractions =
            |object: &Detection| std::array::from_fn(|at| (object.corners[at] / sides[at % 2]).clamp(0.0, 1.0));
        Regions {
            width: self.feature_width,
            features: self.objects.iter().flat_map(|object| &object.feature).copied().collect(),
            boxes: self.objects.iter().map(fractions).collect(),
        }
    }

    /// Their distributions, as labels for [`MaskedVision`](vlm_objectives::MaskedVision).
    pub fn class_scores(&self) -> ClassScores {
        ClassScores(self.objects.iter().map(|object| object.distribution.clone()).collect())
    }

    /// Their names, as a text to tokenize for the tag segment.
    pub fn tags(&self) -> String {
        self.objects.iter().map(|object| object.label.as_str()).collect::<Vec<_>>().join(" ")
    }
}
