use burn::config::Config;
use burn::module::Module;
use burn::tensor::{Tensor, activation};
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::ops::cosines;
use vlm_core::{Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, indices};

use crate::{losses, sampling};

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
}

/// The settings of [`Matching`].
#[derive(Config, Debug)]
pub struct MatchingConfig {
    /// Where false pairs come from.
    #[config(default = "Negatives::Random")]
    pub negatives: Negatives,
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
        let width = model.fusion.pooled_width;
        let [pooler, output] = [width, 2].map(|outputs| LinearConfig::new(width, outputs).init(init));
        Ok(Matching { pooler, output, negatives: self.negatives })
    }
}

/// VLM: tells true pairs from false ones, which are fused anew. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct Matching {
    pooler: Linear,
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
        Ok(activation::softmax(self.logits(pass.fused()?.pooled), 1).narrow(1, 1, 1).squeeze_dim(1))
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
        let pooled = Tensor::cat(vec![pass.fused()?.pooled, pass.fuse_pairs(negatives)?.pooled], 0);
        let labels = (0..pooled.dims()[0]).map(|row| usize::from(row < pass.batch().size()));
        Ok(losses::classification(self.logits(pooled), indices(labels, &pass.device()), 0.0))
    }

    fn logits(&self, pooled: Tensor<2>) -> Tensor<2> {
        self.output.forward(self.pooler.forward(pooled).tanh())
    }
}

impl Objective for Matching {
    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let true_pairs = pass.batch().true_pairs();
        let negatives = match self.negatives {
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
