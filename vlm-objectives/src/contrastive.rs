use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::Similarity;
use vlm_core::{
    Comparison, Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, Selection,
};

use crate::losses;

/// CLIP keeps its scale at or below this, where training is still stable.
const MAX_SOFTMAX_SCALE: f32 = 100.0;

/// How pairs compete.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum Contrast {
    /// Each picture picks its text among the batch's, and each text its picture, as in CLIP.
    Softmax,
    /// Every pair is judged alone, as in SigLIP.
    Sigmoid,
}

/// The settings of [`Contrastive`].
#[derive(Config, Debug)]
pub struct ContrastiveConfig {
    /// How pairs compete.
    #[config(default = "Contrast::Softmax")]
    pub contrast: Contrast,
    /// The scale and bias to start from, where they are not CLIP's or SigLIP's first ones. A softmax has no bias.
    pub start: Option<[f32; 2]>,
}

impl ContrastiveConfig {
    /// Goes on with the loss that a pretrained model's `similarity` was learned with.
    pub fn resuming(similarity: &Similarity) -> Self {
        let bias = similarity.bias().map(Tensor::into_scalar);
        let contrast = if bias.is_some() { Contrast::Sigmoid } else { Contrast::Softmax };
        Self { contrast, start: Some([similarity.scale().into_scalar(), bias.unwrap_or(0.0)]) }
    }
}

impl PartConfig for ContrastiveConfig {
    const KIND: &'static str = "contrastive";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for ContrastiveConfig {
    type Objective = Contrastive;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<Contrastive> {
        model.embedding_width()?;
        let similarity = match (self.contrast, self.start) {
            (Contrast::Softmax, None) => Similarity::for_softmax(init),
            (Contrast::Sigmoid, None) => Similarity::for_sigmoid(init),
            (contrast, Some([scale, bias])) => {
                Error::check_range("start", scale, 1e-4..=1e4)?;
                Similarity::new(scale, (contrast == Contrast::Sigmoid).then_some(bias), init)
            }
        };
        Ok(Contrastive { similarity, contrast: self.contrast })
    }
}

/// VLC: draws the embeddings of true pairs together, and pushes the others apart. Its metric,
/// `accuracy`, is the share of pictures whose closest text in the batch is a true one.
#[derive(Module, Debug)]
pub struct Contrastive {
    similarity: Similarity,
    #[module(skip)]
    contrast: Contrast,
}

impl Contrastive {
    /// The learned scale and bias.
    pub fn similarity(&self) -> &Similarity {
        &self.similarity
    }
}

impl Objective for Contrastive {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        Ok(self.compare(pass.embeddings()?, &pass.batch().true_pairs()))
    }

    fn as_comparison(&self) -> Option<&dyn Comparison> {
        Some(self)
    }

    fn after_step(&mut self) {
        if self.contrast == Contrast::Softmax {
            self.similarity.limit_scale(MAX_SOFTMAX_SCALE);
        }
    }
}

impl Comparison for Contrastive {
    fn compare(&self, [pictures, texts]: [Tensor<2>; 2], true_pairs: &Selection) -> Loss {
        let logits = self.similarity.logits(pictures, texts);
        let closest = logits.clone().detach().argmax(1);
        let is_right: Tensor<1> = true_pairs.to_tensor(&logits.device()).float().gather(1, closest).squeeze_dim(1);
        let losses = match self.contrast {
            Contrast::Softmax => losses::softmax_contrastive(logits, true_pairs),
            Contrast::Sigmoid => losses::sigmoid_contrastive(logits, true_pairs),
        };
        Loss::from(Mean::of(losses)).with_metric("accuracy", Mean::of(is_right))
    }
}
