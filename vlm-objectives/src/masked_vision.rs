use burn::config::Config;
use burn::module::Module;
use burn::tensor::{Tensor, TensorData};
use vlm_core::{
    ClassScores, Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng,
    Selection, Streams, indices,
};

use crate::heads::Head;
use crate::{losses, requirements, sampling};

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

/// The settings of [`MaskedVision`].
#[derive(Config, Debug)]
pub struct MaskedVisionConfig {
    /// What is predicted.
    pub target: VisualTarget,
    /// The share of content tokens to hide; at least one in each picture.
    #[config(default = 0.15)]
    pub rate: f32,
}

impl PartConfig for MaskedVisionConfig {
    const KIND: &'static str = "masked-vision";
}

impl ObjectiveConfig for MaskedVisionConfig {
    type Objective = MaskedVision;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<MaskedVision> {
        requirements::vision_reads_text(model)?;
        Error::check_range("rate", self.rate, 0.0..=1.0)?;
        let lacks = |what| move || Error::Refused(format!("the vision encoder has no {what}; choose another target"));
        let outputs = match self.target {
            VisualTarget::Features => model.vision.feature_width.ok_or_else(lacks("features to regress"))?,
            VisualTarget::Codes => model.vision.codes.ok_or_else(lacks("visual dictionary"))?,
            VisualTarget::HardLabels { classes, .. } | VisualTarget::SoftLabels { classes } => {
                Error::check_range("classes", classes, 2..=1 << 24).map(|()| classes)?
            }
        };
        if let VisualTarget::HardLabels { background: Some(background), .. } = self.target {
            Error::check_range("background", background, 0..=outputs - 1)?;
        }
        let width = model.fusion.outputs.vision;
        Ok(MaskedVision { head: Head::new(width, width, outputs, init)?, config: self.clone() })
    }
}

/// MVM: hides patches, cells, regions or frames before the encoder mixes them, and predicts them
/// from the rest and the text. Tags, which would name what is hidden, are hidden too.
#[derive(Module, Debug)]
pub struct MaskedVision {
    head: Head,
    #[module(skip)]
    config: MaskedVisionConfig,
}

impl MaskedVision {
    /// Hides the `hidden` content tokens, and gives a prediction for each; `None` if none is hidden.
    ///
    /// # Errors
    ///
    /// If `hidden` does not fit the content tokens, or the model fails.
    pub fn predict(&self, pass: &Pass, hidden: &Selection) -> Result<Option<Tensor<2>>> {
        let no_tags = |tags: vlm_core::Tokens| {
            let [batch, length] = tags.positions();
            tags.with_padding(Some(vlm_core::Padding::from_lengths(&vec![0; batch], length)?))
        };
        let vision = pass.model().encode_vision(pass.batch().visual(), Some(hidden))?;
        let streams =
            Streams { vision: vision.clone(), text: pass.text()?, tags: pass.tags()?.map(no_tags).transpose()? };
        let fused = pass.model().fuse(streams)?.streams.vision.values();
        Ok(hidden.take(vision.map(|_| fused).content().values())?.map(|states| self.head.forward(states)))
    }

    /// The loss when exactly the `hidden` content tokens are hidden.
    ///
    /// # Errors
    ///
    /// As [`predict`](Self::predict), and if labels are missing or do not fit.
    pub fn loss_at(&self, pass: &Pass, hidden: &Selection) -> Result<Loss> {
        let Some(predictions) = self.predict(pass, hidden)? else { return Ok(Mean::empty(&pass.device()).into()) };
        let device = pass.device();
        Ok(match self.config.target {
            VisualTarget::Features => {
                let features = pass.model().visual_features(pass.batch().visual())?.detach();
                let targets = hidden.take(features)?.expect("something is hidden");
                let [ours, theirs] = [predictions.clone(), targets.clone()].map(vlm_core::ops::unit_length);
                let cosines = Mean::of((ours * theirs).sum_dim(1).squeeze_dim(1));
                Loss::from(Mean::of(losses::squared_error(predictions, targets))).with_metric("cosine", cosines)
            }
            VisualTarget::HardLabels { classes, background } => {
                let labels =
                    class_scores(pass, hidden, classes)?.into_iter().map(|scores| likeliest(scores, background));
                losses::classification(predictions, indices(labels, &device), 0.0)
            }
            VisualTarget::SoftLabels { classes } => {
                let scores = class_scores(pass, hidden, classes)?;
                let labels = indices(scores.iter().map(|scores| likeliest(scores, None)), &device);
                let targets = Tensor::from_data(TensorData::new(scores.concat(), predictions.dims()), &device);
                let mean = Mean::of(losses::kl_divergence(predictions.clone(), targets));
                Loss { mean, ..losses::classification(predictions.detach(), labels, 0.0) }
            }
            VisualTarget::Codes => {
                let codes = codes(pass, hidden.dims())?;
                losses::classification(
                    predictions,
                    indices(hidden.iter().map(|(row, at)| codes[row][at]), &device),
                    0.0,
                )
            }
        })
    }
}

impl Objective for MaskedVision {
    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let real = pass.vision()?.content().real();
        if self.config.target != VisualTarget::Codes {
            return self.loss_at(pass, &sampling::some_of(&real, self.config.rate, rng));
        }
        // A code could be copied from any token that shares it, so the first token with it decides for them all.
        let codes = codes(pass, real.dims())?;
        let first = |row: usize, at: usize| real.in_row(row).find(|&other| codes[row][other] == codes[row][at]);
        let deciders = Selection::from_fn(real.dims(), |row, at| first(row, at) == Some(at));
        let chosen = sampling::some_of(&deciders, self.config.rate, rng);
        let follows =
            |row, at| real.contains(row, at) && first(row, at).is_some_and(|first| chosen.contains(row, first));
        self.loss_at(pass, &Selection::from_fn(real.dims(), follows))
    }
}

fn codes(pass: &Pass, dims: [usize; 2]) -> Result<Vec<Vec<usize>>> {
    let codes = pass.model().visual_codes(pass.batch().visual())?;
    if codes.dims() != dims {
        return Err(Error::Shape(format!(
            "codes of shape {:?} do not fit content tokens of shape {dims:?}",
            codes.dims()
        )));
    }
    let codes: Vec<usize> = codes.into_data().iter::<i64>().map(|code| code as usize).collect();
    Ok(codes.chunks(dims[1]).map(Into::into).collect())
}

/// The scores of each hidden token, once those of all tokens are found to be distributions.
fn class_scores<'a>(pass: &Pass<'a>, hidden: &Selection, classes: usize) -> Result<Vec<&'a [f32]>> {
    let (samples, real) = (pass.batch().field::<ClassScores>()?, pass.vision()?.content().real());
    let is_distribution = |scores: &Vec<f32>| {
        scores.len() == classes
            && scores.iter().all(|&score| score >= 0.0)
            && (scores.iter().sum::<f32>() - 1.0).abs() < 0.01
    };
    let mut chosen = Vec::new();
    for (row, ClassScores(scores)) in samples.into_iter().enumerate() {
        let tokens = real.in_row(row).count();
        if scores.len() != tokens || !scores.iter().all(is_distribution) {
            return Err(Error::Input(format!(
                "the `ClassScores` of sample {row} must be {tokens} lists, one for each content token, of {classes} probabilities that sum to 1"
            )));
        }
        chosen.extend(
            real.in_row(row).zip(scores).filter(|&(at, _)| hidden.contains(row, at)).map(|(_, scores)| &scores[..]),
        );
    }
    if chosen.len() == hidden.count() { Ok(chosen) } else { Err(Error::Shape("padding cannot be hidden".into())) }
}

fn likeliest(scores: &[f32], except: Option<usize>) -> usize {
    let classes = (0..scores.len()).rev().filter(|&class| Some(class) != except);
    classes.max_by(|&a, &b| scores[a].total_cmp(&scores[b])).expect("there are two classes")
}
