use burn::config::Config;
use burn::tensor::{Tensor, TensorData};
use vlm_core::ops::unit_length;
use vlm_core::{ClassScores, Error, Loss, Mean, Pass, Result, Selection, VisionProfile, indices};

use crate::losses;

/// What is predicted of a hidden visual token.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum VisualTarget {
    /// The encoder's features, by squared error. The metric is their `cosine`.
    Features,
    /// The likeliest class in each sample's [`ClassScores`], by cross-entropy. The metric is `accuracy`.
    HardLabels {
        /// The number of classes.
        classes: usize,
        /// A class that is never the label.
        background: Option<usize>,
    },
    /// The whole distribution in each sample's [`ClassScores`], by KL divergence. The metric is `accuracy`.
    SoftLabels {
        /// The number of classes.
        classes: usize,
    },
    /// Its entry in the encoder's dictionary. Tokens with the same entry are hidden together. The metric is `accuracy`.
    Codes,
}

/// The right answer for each content token of a batch.
pub(super) enum Truth<'a> {
    Features(Box<Tensor<3>>),
    /// By row and position.
    Labels(Vec<Vec<usize>>),
    /// By row and position; empty at padding.
    Distributions(Vec<Vec<&'a [f32]>>),
}

impl VisualTarget {
    /// The width of a prediction.
    pub(super) fn outputs(self, vision: &VisionProfile) -> Result<usize> {
        let lacks = |what| Error::Refused(format!("the vision encoder has no {what}; choose another target"));
        match self {
            Self::Features => vision.feature_width.ok_or_else(|| lacks("features to regress")),
            Self::Codes => vision.codes.ok_or_else(|| lacks("visual dictionary")),
            Self::HardLabels { classes, .. } | Self::SoftLabels { classes } => {
                Error::check_range("classes", classes, 2..=1 << 24)?;
                if let Self::HardLabels { background: Some(background), .. } = self {
                    Error::check_range("background", background, 0..=classes - 1)?;
                }
                Ok(classes)
            }
        }
    }

    pub(super) fn truth<'a>(self, pass: &Pass<'a>, real: &Selection) -> Result<Truth<'a>> {
        let (model, input) = (pass.model(), pass.batch().visual());
        Ok(match self {
            Self::Features => Truth::Features(model.visual_features(input)?.detach().into()),
            Self::SoftLabels { classes } => Truth::Distributions(class_scores(pass, real, classes)?),
            Self::HardLabels { classes, background } => {
                let labels = |row: Vec<_>| row.into_iter().map(|scores| likeliest(scores, background)).collect();
                Truth::Labels(class_scores(pass, real, classes)?.into_iter().map(labels).collect())
            }
            Self::Codes => {
                let codes = model.visual_codes(input)?;
                real.check(codes.dims())?;
                let codes: Vec<usize> = codes.into_data().iter::<i64>().map(|code| code as usize).collect();
                Truth::Labels(codes.chunks(real.dims()[1]).map(Into::into).collect())
            }
        })
    }
}

impl Truth<'_> {
    /// The loss of one prediction for each `hidden` token, of which there is at least one.
    pub fn loss(self, predictions: Tensor<2>, hidden: &Selection) -> Result<Loss> {
        let device = predictions.device();
        Ok(match self {
            Self::Features(features) => {
                let targets = hidden.take(*features)?.expect("something is hidden");
                let cosines =
                    (unit_length(predictions.clone()) * unit_length(targets.clone())).sum_dim(1).squeeze_dim(1);
                Loss::from(Mean::of(losses::squared_error(predictions, targets)))
                    .with_metric("cosine", Mean::of(cosines))
            }
            Self::Labels(labels) => losses::classification(
                predictions,
                indices(hidden.iter().map(|(row, at)| labels[row][at]), &device),
                0.0,
            ),
            Self::Distributions(scores) => {
                let scores: Vec<_> = hidden.iter().map(|(row, at)| scores[row][at]).collect();
                let labels = indices(scores.iter().map(|scores| likeliest(scores, None)), &device);
                let targets = Tensor::from_data(TensorData::new(scores.concat(), predictions.dims()), &device);
                let accuracy = Mean::of(losses::is_right(&predictions, &labels));
                Loss::from(Mean::of(losses::kl_divergence(predictions, targets))).with_metric("accuracy", accuracy)
            }
        })
    }
}

fn class_scores<'a>(pass: &Pass<'a>, real: &Selection, classes: usize) -> Result<Vec<Vec<&'a [f32]>>> {
    let is_distribution = |scores: &Vec<f32>| {
        scores.len() == classes
            && scores.iter().all(|&score| score >= 0.0)
            && (scores.iter().sum::<f32>() - 1.0).abs() < 0.01
    };
    let by_position = |(row, ClassScores(scores)): (usize, &'a ClassScores)| {
        let tokens = real.in_row(row).count();
        if scores.len() != tokens || !scores.iter().all(is_distribution) {
            return Err(Error::Input(format!(
                "the `ClassScores` of sample {row} must be {tokens} lists, one for each content token, of {classes} probabilities that sum to 1"
            )));
        }
        let mut placed: Vec<&[f32]> = vec![&[]; real.dims()[1]];
        real.in_row(row).zip(scores).for_each(|(at, scores)| placed[at] = scores);
        Ok(placed)
    };
    pass.batch().field::<ClassScores>()?.into_iter().enumerate().map(by_position).collect()
}

fn likeliest(scores: &[f32], except: Option<usize>) -> usize {
    let classes = (0..scores.len()).rev().filter(|&class| Some(class) != except);
    classes.max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0)
}
