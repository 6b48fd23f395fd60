use burn::config::Config;
use burn::module::Module;
use burn::tensor::{Tensor, TensorData};
use vlm_core::settings::UNSET;
use vlm_core::{
    Answers, Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, indices,
};

use crate::heads::Head;
use crate::losses;

/// The settings of [`AnswerClassification`].
#[derive(Config, Debug)]
pub struct AnswerClassificationConfig {
    /// The number of possible answers.
    pub answers: usize,
}

impl PartConfig for AnswerClassificationConfig {
    const KIND: &'static str = "answer-classification";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET))
    }
}

impl ObjectiveConfig for AnswerClassificationConfig {
    type Objective = AnswerClassification;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<AnswerClassification> {
        Error::check_sizes(&[("answers", self.answers)])?;
        let width = model.fusion.pooled_width;
        Ok(AnswerClassification { head: Head::new(width, 2 * width, self.answers, init)? })
    }
}

/// VQA: scores a fixed list of answers, against each sample's [`Answers`]. Its metric, `accuracy`,
/// is the mean score of the answer that it would give. A sample with an empty list, such as a caption, takes no part.
#[derive(Module, Debug)]
pub struct AnswerClassification {
    head: Head,
}

impl AnswerClassification {
    /// Each answer's logit, `[batch, answers]`.
    ///
    /// # Errors
    ///
    /// If the model fails.
    pub fn logits(&self, pass: &Pass) -> Result<Tensor<2>> {
        Ok(self.head.forward(pass.fused()?.pooled))
    }
}

impl Objective for AnswerClassification {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let (samples, logits) = (pass.batch().field::<Answers>()?, self.logits(pass)?);
        let asked: Vec<_> = (0..samples.len()).filter(|&row| !samples[row].0.is_empty()).collect();
        let (dims @ [rows, count], device) = ([asked.len(), logits.dims()[1]], logits.device());
        if rows == 0 {
            return Ok(Loss::from(Mean::empty(&device)).with_metric("accuracy", Mean::empty(&device)));
        }
        let (logits, mut scores) = (logits.select(0, indices(asked.iter().copied(), &device)), vec![0.0; rows * count]);
        for (place, &row) in asked.iter().enumerate() {
            for &(answer, score) in &samples[row].0 {
                if answer >= count || !(0.0..=1.0).contains(&score) {
                    return Err(Error::Input(format!(
                        "sample {row} gives answer {answer} a score of {score}; answers are below {count}, and scores from 0 to 1"
                    )));
                }
                scores[place * count + answer] = score;
            }
        }
        let scores = Tensor::<2>::from_data(TensorData::new(scores, dims), &device);
        let earned = scores.clone().gather(1, logits.clone().detach().argmax(1)).squeeze_dim(1);
        Ok(Loss::from(Mean::of(losses::binary_cross_entropy(logits, scores))).with_metric("accuracy", Mean::of(earned)))
    }
}
