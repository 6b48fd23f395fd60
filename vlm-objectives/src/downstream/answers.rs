use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, TensorData};
use vlm_core::settings::UNSET;
use vlm_core::{
    Answers, Error, Fused, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result,
    RightChoice, Rng, Selection, Streams, Text, indices,
};

use crate::heads::{Head, HeadConfig};
use crate::losses;

/// The settings of [`AnswerClassification`].
#[derive(Config, Debug)]
pub struct AnswerClassificationConfig {
    /// The number of possible answers.
    pub answers: usize,
    /// The pictures in each sample: 2 for NLVR2. Each is fused with the text, and their vectors are joined.
    #[config(default = 1)]
    pub pictures: usize,
    /// The head's layers.
    #[config(default = "HeadConfig::new()")]
    pub head: HeadConfig,
    /// Whether it reads the text's last word, as VisualBERT does, and not the pooled vector.
    #[config(default = false)]
    pub last_word: bool,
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
        Error::check_range("pictures", self.pictures, 1..=64)?;
        let width = if self.last_word { model.fusion.outputs.text } else { model.fusion.pooled_width };
        Ok(AnswerClassification {
            head: self.head.init(self.pictures, width, self.answers, init)?,
            places: (self.pictures > 1).then(|| init.random([self.pictures - 1, model.vision.width], 0.02)),
            config: self.clone(),
        })
    }
}

/// Classification: scores a fixed list of answers, against each sample's [`Answers`]. Its metric, `accuracy`,
/// is the mean score of the answer that it would give. A sample with an empty list, such as a caption, takes no part.
#[derive(Module, Debug)]
pub struct AnswerClassification {
    head: Head,
    /// What is added to the tokens of each picture after the first.
    places: Option<Param<Tensor<2>>>,
    #[module(skip)]
    config: AnswerClassificationConfig,
}

impl AnswerClassification {
    /// Each answer's logit, `[batch, answers]`.
    ///
    /// # Errors
    ///
    /// If a sample has another number of pictures, or the model fails.
    pub fn logits(&self, pass: &Pass) -> Result<Tensor<2>> {
        let (batch, further) = (pass.batch(), self.config.pictures - 1);
        let owners = batch.views().map_or(&[][..], |views| &views.rows);
        // Beside a head for one picture, the batch may have choices among several.
        let chooses: Vec<_> = batch.optional_field::<RightChoice>().map(|it| further == 0 && it.is_some()).collect();
        if !owners
            .iter()
            .copied()
            .filter(|&row| !chooses[row])
            .eq((0..batch.size() * further).map(|view| view / further))
        {
            let problem = format!("it takes {} pictures in each sample; give each that many", further + 1);
            return Err(Error::Input(problem));
        }
        let mut vectors = vec![self.summary(pass.fused()?, batch.text())?];
        if let Some((views, places)) = batch.views().zip(self.places.as_ref()) {
            let others = Pass::new(pass.model(), &views.items);
            let vision = others.vision()?.map(|x| x + places.val().repeat_dim(0, batch.size()).unsqueeze_dim(1));
            let fused = pass.model().fuse(Streams { vision, text: pass.text()?.rows(owners), tags: others.tags()? })?;
            let by_place = self.summary(fused, views.items.text())?.reshape([batch.size() as i64, -1]);
            vectors.extend(by_place.chunk(further, 1));
        }
        Ok(self.head.forward_joined(vectors))
    }

    /// The pictures in each sample.
    pub fn pictures(&self) -> usize {
        self.config.pictures
    }

    fn summary(&self, fused: Fused, text: &Text) -> Result<Tensor<2>> {
        let last = Selection::from_fn(text.dims(), |row, at| self.config.last_word && at + 1 == text.words_end(row));
        Ok(last.take(fused.streams.text.values())?.unwrap_or(fused.pooled))
    }
}

impl Objective for AnswerClassification {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let (samples, logits) = (pass.batch().field::<Answers>()?, self.logits(pass)?);
        let asked: Vec<_> = (0..samples.len()).filter(|&row| !samples[row].0.is_empty()).collect();
        let (dims @ [rows, count], device) = ([asked.len(), logits.dims()[1]], logits.device());
        if rows == 0 {
            return Ok(super::unlabelled("accuracy", &device));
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
