use std::collections::BTreeSet;

use burn::config::Config;
use burn::module::Module;
use burn::tensor::{Tensor, activation};
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::ops::cosines;
use vlm_core::{
    Error, Fused, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, Selection,
    Streams, indices,
};

use crate::{losses, requirements, sampling};

/// How false pairs are found in a batch. A pair that any row vouches for is never one.
#[derive(Config, Debug, Copy, PartialEq)]
pub enum Negatives {
    /// Another picture for each text.
    Random,
    /// Another picture for each text, and another text for each picture, favouring those whose
    /// embeddings are close. Train the embeddings too, with [`Contrastive`](crate::Contrastive).
    Hard {
        /// Divides the cosines before their softmax; ALBEF starts at 0.07.
        temperature: f32,
    },
    /// Another picture's tags for each pair, as in OSCAR.
    Tags,
}

/// The settings of [`Matching`].
#[derive(Config, Debug)]
pub struct MatchingConfig {
    /// Where false pairs come from.
    #[config(default = "Negatives::Random")]
    pub negatives: Negatives,
    /// Whether BERT's pooler comes before the last map.
    #[config(default = true)]
    pub pooler: bool,
}

impl PartConfig for MatchingConfig {
    const KIND: &'static str = "matching";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for MatchingConfig {
    type Objective = Matching;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<Matching> {
        if let Negatives::Hard { temperature } = self.negatives {
            model.embedding_width()?;
            Error::check_range("temperature", temperature, 1e-4..=1e4)?;
        }
        let has_tags = self.negatives != Negatives::Tags || model.fusion.reads_tags;
        requirements::require(has_tags, "the fusion reads no tags; use a `SingleStream` with `tags`")?;
        let width = model.fusion.pooled_width;
        let pooler = self.pooler.then(|| LinearConfig::new(width, width).init(init));
        Ok(Matching { pooler, output: LinearConfig::new(width, 2).init(init), negatives: self.negatives })
    }
}

/// VLM: tells true pairs from false ones, which are fused anew. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct Matching {
    pooler: Option<Linear>,
    output: Linear,
    #[module(skip)]
    negatives: Negatives,
}

impl Matching {
    /// The probability that each picture goes with its text, `[batch]`.
    ///
    /// # Errors
    ///
    /// If the model fails.
    pub fn probabilities(&self, pass: &Pass) -> Result<Tensor<1>> {
        Ok(activation::sigmoid(self.log_odds(&pass.fused()?)))
    }

    /// The log-odds that each pair is true, `[pairs]`. Unlike probabilities, they do not tie near 1.
    pub fn log_odds(&self, fused: &Fused) -> Tensor<1> {
        let logits = self.logits(fused.pooled.clone());
        (logits.clone().narrow(1, 1, 1) - logits.narrow(1, 0, 1)).squeeze_dim(1)
    }

    /// The loss over the batch's own pairs and the given false `(picture, text)` ones. With no
    /// false one it is empty, since true pairs alone would teach it to say yes.
    ///
    /// # Errors
    ///
    /// If the model fails.
    pub fn loss_against(&self, pass: &Pass, negatives: &[(usize, usize)]) -> Result<Loss> {
        if negatives.is_empty() {
            return Ok(Mean::empty(&pass.device()).into());
        }
        Ok(self.tell_apart(pass.fused()?, pass.fuse_pairs(negatives)?))
    }

    /// Each pair is fused with the tags of a row that has others.
    fn loss_against_tags(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let lacks = || Error::Input("it needs tags, and the batch has none; give each sample its tags".into());
        let ((ids, tags), size) = (pass.tag_ids().zip(pass.tags()?).ok_or_else(lacks)?, pass.batch().size());
        let (pairs, words) = (pass.batch().true_pairs(), |row| ids.row(row).iter().collect::<BTreeSet<_>>());
        let fitting =
            Selection::from_fn([size; 2], |donor, row| pairs.contains(donor, row) || words(donor) == words(row));
        let (donors, rows): (Vec<_>, Vec<_>) = sampling::random_negatives(&fitting, rng).into_iter().unzip();
        if rows.is_empty() {
            return Ok(Mean::empty(&pass.device()).into());
        }
        let (vision, text) = (pass.vision()?.rows(&rows), pass.text()?.rows(&rows));
        Ok(self.tell_apart(pass.fused()?, pass.model().fuse(Streams { vision, text, tags: Some(tags.rows(&donors)) })?))
    }

    fn tell_apart(&self, true_pairs: Fused, false_pairs: Fused) -> Loss {
        let ([size, _], pooled) =
            (true_pairs.pooled.dims(), Tensor::cat(vec![true_pairs.pooled, false_pairs.pooled], 0));
        let labels = indices((0..pooled.dims()[0]).map(|row| usize::from(row < size)), &pooled.device());
        losses::classification(self.logits(pooled), labels, 0.0)
    }

    fn logits(&self, pooled: Tensor<2>) -> Tensor<2> {
        self.output.forward(self.pooler.iter().fold(pooled, |x, pooler| pooler.forward(x).tanh()))
    }
}

impl Objective for Matching {
    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let true_pairs = pass.batch().true_pairs();
        let negatives = match self.negatives {
            Negatives::Tags => return self.loss_against_tags(pass, rng),
            Negatives::Random => sampling::random_negatives(&true_pairs, rng),
            Negatives::Hard { temperature } => {
                let [pictures, texts] = pass.embeddings()?.map(Tensor::without_autodiff);
                let logits: Vec<f32> = (cosines(pictures, texts) / temperature).into_data().iter().collect();
                sampling::hard_negatives(&true_pairs, &logits, rng)
            }
        };
        self.loss_against(pass, &negatives)
    }
}
