use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::{
    Error, Init, Loss, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, RightChoice, Rng, indices,
};

use super::{LEFT_OUT, classify};
use crate::heads::{Head, HeadConfig};

/// The settings of [`MultipleChoice`].
#[derive(Config, Debug)]
pub struct MultipleChoiceConfig {
    /// The head's layers.
    #[config(default = "HeadConfig::new()")]
    pub head: HeadConfig,
}

impl PartConfig for MultipleChoiceConfig {
    const KIND: &'static str = "multiple-choice";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for MultipleChoiceConfig {
    type Objective = MultipleChoice;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<MultipleChoice> {
        Ok(MultipleChoice { head: self.head.init(1, model.fusion.pooled_width, 1, init)? })
    }
}

/// Fuses each of a sample's choices with its picture, or else each of its pictures with its text, and takes a softmax
/// against its [`RightChoice`]. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct MultipleChoice {
    head: Head,
}

impl MultipleChoice {
    /// The candidates' logits, `[batch, most candidates]`, and how many each row has. Those beyond are far below any.
    ///
    /// # Errors
    ///
    /// If the model fails.
    pub fn logits(&self, pass: &Pass) -> Result<(Tensor<2>, Vec<usize>)> {
        let (batch, model, device) = (pass.batch(), pass.model(), pass.device());
        // Each row's candidates, by their places among `vectors`.
        let (mut places, mut vectors, mut count) = (vec![Vec::new(); batch.size()], Vec::new(), 0);
        let has_choices = |row| batch.choices().is_some_and(|choices| choices.rows.contains(&row));
        let mut add = |rows: &[usize], pooled, are_pictures: bool| {
            let counted = (count..).zip(rows).filter(|&(_, &row)| !(are_pictures && has_choices(row)));
            counted.for_each(|(place, &row)| places[row].push(place));
            count += rows.len();
            vectors.push(pooled);
        };
        if let Some(views) = batch.views() {
            add(&(0..batch.size()).collect::<Vec<_>>(), pass.fused()?.pooled, true);
            add(&views.rows, Pass::new(model, &views.items).fused()?.pooled, true);
        }
        if let Some(choices) = batch.choices() {
            add(&choices.rows, pass.fuse_rows(&choices.rows, model.encode_text(&choices.items)?)?.pooled, false);
        }
        let mut scores = vec![Tensor::full([1, 1], LEFT_OUT, &device)];
        scores.extend(vectors.into_iter().map(|pooled| self.head.forward(pooled)));
        let most = places.iter().map(Vec::len).fold(1, usize::max);
        let padded = places.iter().flat_map(|own| (0..most).map(|at| own.get(at).map_or(0, |place| place + 1)));
        let logits = Tensor::cat(scores, 0).select(0, indices(padded, &device)).reshape([batch.size(), most]);
        Ok((logits, places.iter().map(Vec::len).collect()))
    }
}

impl Objective for MultipleChoice {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let (logits, counts) = self.logits(pass)?;
        let labels: Vec<_> = pass.batch().optional_field().map(|it: Option<&RightChoice>| it.map(|it| it.0)).collect();
        if let Some(row) = (0..counts.len()).find(|&row| labels[row].is_some_and(|right| right >= counts[row])) {
            return Err(Error::Input(format!(
                "the right choice of sample {row} is not among its {}; count from 0",
                counts[row]
            )));
        }
        Ok(classify(logits, labels.into_iter()))
    }
}
