use std::path::Path;
use std::sync::Arc;

use burn::tensor::activation;
use vlm_core::{ClassScores, Visual};
use vlm_data::Regions;
use vlm_data::picture::{Pixels, Size};
use vlm_encoders::Detr;
use vlm_models::DetectorProcessor;

use crate::engine::{Engine, read_back};
use crate::{ImageSource, LoadOptions, Result};

/// A pretrained DETR, which finds objects in a photo and describes each as a region.
///
/// Share it between threads by reference, or by cloning, which copies no weights.
#[derive(Debug, Clone)]
pub struct Detector {
    model: Arc<(Detr, DetectorProcessor)>,
    engine: Arc<Engine>,
    threshold: f32,
}

/// The objects in one picture, the likeliest first.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Detections {
    /// The objects. Truncate it to keep a fixed number.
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

impl Detector {
    /// Loads a DETR from a folder, or by its name on the Hugging Face Hub. For other settings, see
    /// [`LoadOptions::load_detector`].
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`](crate::Embedder::load).
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::default().load_detector(model)
    }

    pub(crate) fn new(model: (Detr, DetectorProcessor), engine: Engine) -> Self {
        Self { model: model.into(), engine: engine.into(), threshold: 0.5 }
    }

    /// Keeps objects whose score is above `threshold`; 0.5 unless set. With 0, every query gives one.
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
        let proposals = self.model.0.forward(&Visual::Pixels(Pixels::stack([pixels], &self.engine.device)?))?;
        let (size, [_, _, feature_width], labels) = (pixels.original_size(), proposals.features.dims(), self.labels());
        let [features, distributions, boxes] =
            [proposals.features, activation::softmax(proposals.logits, 2), proposals.boxes]
                .map(|values| read_back(values).map_err(crate::Error::Run));
        let (features, distributions, boxes) = (features?, distributions?, boxes?);
        if !distributions.iter().chain(&boxes).all(|value| value.is_finite()) {
            return Err(crate::Error::Run(
                "it gives numbers that are not finite; get a fresh copy of its weights".into(),
            ));
        }

        let (across, down) = (size.width as f32, size.height as f32);
        let queries =
            features.chunks(feature_width).zip(distributions.chunks(labels.len() + 1)).zip(boxes.as_chunks().0);
        let objects = queries.filter_map(|((feature, distribution), &[x, y, width, height])| {
            let class = (0..labels.len()).max_by(|&a, &b| distribution[a].total_cmp(&distribution[b]))?;
            (distribution[class] > self.threshold || self.threshold <= 0.0).then(|| Detection {
                label: labels[class].clone(),
                class,
                score: distribution[class],
                corners: [
                    (x - width / 2.0) * across,
                    (y - height / 2.0) * down,
                    (x + width / 2.0) * across,
                    (y + height / 2.0) * down,
                ],
                feature: feature.into(),
                distribution: distribution.into(),
            })
        });
        let mut objects: Vec<_> = objects.collect();
        objects.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(Detections { objects, size, feature_width })
    }
}

impl Detections {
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
