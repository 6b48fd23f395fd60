use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::{
    Error, Fused, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, Selection,
    Widths, indices,
};

use crate::losses::Ipot;
use crate::sampling;

/// The settings of [`Alignment`].
#[derive(Config, Debug)]
pub struct AlignmentConfig {
    /// How the transport plan is found.
    #[config(default = "Ipot::new()")]
    pub transport: Ipot,
}

impl PartConfig for AlignmentConfig {
    const KIND: &'static str = "alignment";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for AlignmentConfig {
    type Objective = Alignment;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<Alignment> {
        Error::check_range("iterations", self.transport.iterations, 1..=10_000)?;
        // Any less, and the largest cost would underflow.
        Error::check_range("proximity", self.transport.proximity, 0.05..=1e4)?;
        let Widths { vision, text } = model.fusion.outputs;
        Ok(Alignment {
            projection: LinearConfig::new(vision, text).init_if_widths_differ(init),
            transport: self.transport,
        })
    }
}

/// WRA: shrinks the transport distance between a text's words and its picture's content tokens,
/// and widens it for a false picture. The loss can be negative. Its metrics are the true pairs'
/// `distance`, and the `accuracy` of preferring the true picture.
#[derive(Module, Debug)]
pub struct Alignment {
    projection: Option<Linear>,
    #[module(skip)]
    transport: Ipot,
}

impl Alignment {
    /// The distance between each text and its picture, `[batch]`.
    ///
    /// # Errors
    ///
    /// If the model fails.
    pub fn distances(&self, pass: &Pass) -> Result<Tensor<1>> {
        Ok(self.between(pass.fused()?, pass.batch().text().words()))
    }

    /// The loss over the given false `(picture, text)` pairs, and the true pair of each one's text.
    /// A pair with no word or no region is left out.
    ///
    /// # Errors
    ///
    /// If a row is not in the batch, or the model fails.
    pub fn loss_against(&self, pass: &Pass, negatives: &[(usize, usize)]) -> Result<Loss> {
        let (words, regions) = (pass.batch().text().words(), pass.vision()?.content().real());
        let is_empty = |selection: &Selection, row| row < pass.batch().size() && !selection.row(row).contains(&true);
        let mut negatives = negatives.to_vec();
        negatives.retain(|&(picture, text)| {
            !(is_empty(words, text) || is_empty(&regions, text) || is_empty(&regions, picture))
        });
        if negatives.is_empty() {
            return Ok(Mean::empty(&pass.device()).into());
        }
        let texts: Vec<_> = negatives.iter().map(|&(_, text)| text).collect();
        let far = self.between(pass.fuse_pairs(&negatives)?, &words.rows(&texts));
        // As a column, since lavapipe reads out of bounds in the gradient of a vector's `select`.
        let near = self.distances(pass)?.unsqueeze_dim::<2>(1).select(0, indices(texts, &pass.device())).squeeze_dim(1);
        Ok(Loss::from(Mean::of(Tensor::cat(vec![near.clone(), -far.clone()], 0)))
            .with_metric("distance", Mean::of(near.clone()))
            .with_metric("accuracy", Mean::of(near.lower(far).float())))
    }

    fn between(&self, fused: Fused, words: &Selection) -> Tensor<1> {
        let content = fused.streams.vision.content();
        let regions = self.projection.iter().fold(content.values(), |x, projection| projection.forward(x));
        self.transport.distances((fused.streams.text.values(), words), (regions, &content.real()))
    }
}

impl Objective for Alignment {
    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        self.loss_against(pass, &sampling::random_negatives(&pass.batch().true_pairs(), rng))
    }
}
