use burn::tensor::{Tensor, TensorData};
use vlm_core::{Batch, Model, Part, Pass, Rng, Selection, Streams, Tokens};
use vlm_data::Sample;

use crate::{Error, Result};

/// Above what another order of f32 sums can do, and far below a real leak.
const TOLERANCE: f32 = 1e-4;

/// The model as it runs outside training, and the samples as its batch.
pub(super) fn prepare<M: Model + Part>(model: &M, samples: &[Sample]) -> Result<(M, Batch)> {
    if samples.len() < 2 {
        return Err(Error::Argument("a check needs at least two different samples".into()));
    }
    let model = model.valid();
    let batch = Sample::stack(samples, &model.token_embeddings().device())?;
    Ok((model, batch))
}

/// What each part gives for each row, on the host and without padding.
pub(super) struct Outputs(pub Vec<Output>);

pub(super) struct Output {
    pub name: &'static str,
    /// For each row, its real vectors.
    pub rows: Vec<Vec<Vec<f32>>>,
}

pub(super) const ENCODED_TEXT: &str = "the text encoder's tokens";
pub(super) const FUSED_TEXT: &str = "the fusion's text tokens";
pub(super) const POOLED: &str = "the fusion's pooled vectors";
pub(super) const TEXT_EMBEDDINGS: &str = "the fusion's text embeddings";

impl Outputs {
    pub fn of(model: &impl Model, batch: &Batch, hide: Option<&Selection>) -> Result<Self> {
        let pass = Pass::new(model, batch);
        let (vision, text, tags) = (model.encode_vision(batch.visual(), hide)?, pass.text()?, pass.tags()?);
        let fused = model.fuse(Streams { vision: vision.clone(), text: text.clone(), tags: tags.clone() })?;
        let vectors = |name, vectors: Tensor<2>| {
            Output::new(name, vectors.clone().unsqueeze_dim(1), &Tokens::new(vectors.unsqueeze_dim(1)))
        };
        let mut outputs = vec![
            Output::new("the vision encoder's tokens", vision.values(), &vision),
            Output::new(ENCODED_TEXT, text.values(), &text),
            Output::new("the fusion's visual tokens", fused.streams.vision.values(), &vision),
            Output::new(FUSED_TEXT, fused.streams.text.values(), &text),
            vectors(POOLED, fused.pooled),
        ];
        outputs.extend(
            fused.streams.tags.zip(tags).map(|(fused, tags)| Output::new("the fusion's tags", fused.values(), &tags)),
        );
        if model.profile().embedding_width().is_ok() {
            outputs.push(vectors("the fusion's visual embeddings", model.embed_vision(&vision)?));
            outputs.push(vectors(TEXT_EMBEDDINGS, model.embed_text(&text)?));
        }
        Ok(Self(outputs))
    }

    /// Fails, with the first output that differs and `when`, unless `other` is the same.
    pub fn expect_same(&self, other: &Self, when: &str) -> Result<()> {
        for (ours, theirs) in self.0.iter().zip(&other.0) {
            let [ours_flat, theirs_flat] = [ours, theirs].map(|output| output.rows.concat().concat());
            expect_same(ours.name, &ours_flat, &theirs_flat, when)?;
        }
        Ok(())
    }
}

impl Output {
    fn new(name: &'static str, values: Tensor<3>, source: &Tokens) -> Self {
        let ([batch, length, width], real) = (values.dims(), source.real());
        let values: Vec<f32> = values.into_data().iter().collect();
        let row = |row| real.in_row(row).map(|at| values[(row * length + at) * width..][..width].into()).collect();
        Self { name, rows: (0..batch).map(row).collect() }
    }
}

pub(super) fn expect_same(name: &str, ours: &[f32], theirs: &[f32], when: &str) -> Result<()> {
    if !ours.iter().chain(theirs).all(|value| value.is_finite()) {
        return Err(Error::Check(format!("{name} are not finite")));
    }
    let scale = ours.iter().fold(1.0, |most, value| value.abs().max(most));
    let change = ours.iter().zip(theirs).fold(0.0, |most, (a, b)| (a - b).abs().max(most));
    if ours.len() == theirs.len() && change <= TOLERANCE * scale {
        return Ok(());
    }
    Err(Error::Check(format!("{name} change, by up to {change:.1e}, when {when}")))
}

/// `values` with noise at each index for which `is_chosen` holds.
pub(super) fn scramble<const D: usize>(values: Tensor<D>, is_chosen: impl Fn([usize; D]) -> bool) -> Tensor<D> {
    let (dims, mut rng) = (values.dims(), Rng::with_seed(0));
    let index =
        |flat: usize| std::array::from_fn(|axis| flat / dims[axis + 1..].iter().product::<usize>() % dims[axis]);
    let data = values.to_data();
    let noisy = data
        .iter::<f32>()
        .enumerate()
        .map(|(flat, value)| if is_chosen(index(flat)) { 6.0 * rng.f32() - 3.0 } else { value });
    Tensor::from_data(TensorData::new(noisy.collect(), dims), &values.device())
}
