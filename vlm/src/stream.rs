//! Turns a stream of inputs into a stream of results, one for each, a window at a time.

use burn::tensor::{Device, Tensor};
use rayon::prelude::*;
use vlm_core::{Text, Visual};
use vlm_data::picture::{ImageProcessor, Pixels};
use vlm_data::text::{TextProcessor, TokenIds};
use vlm_encoders::{PatchEncoder, TextTransformer};
use vlm_fusion::Tower;

use crate::workers::Workers;
use crate::{Embedding, Error, ImageSource, Result};

/// Enough rows to use each loaded weight well, and few enough that activations stay in the cache.
const TOKENS_PER_THREAD: usize = 512;
const MAX_BATCH_TOKENS: usize = 8192;
/// Inputs differ in cost, so each thread gets several to prepare.
const INPUTS_PER_THREAD: usize = 4;

/// A tower with its preprocessing.
pub(crate) trait Pipeline: Sync {
    type Input<'a>: Send;
    type Prepared: Send;
    type Batch: Sync;

    /// The most tokens that an input becomes.
    fn tokens(&self) -> usize;
    fn prepare(&self, input: Self::Input<'_>) -> Result<Self::Prepared>;
    fn is_truncated(prepared: &Self::Prepared) -> bool;
    fn batch(&self, prepared: &[Self::Prepared], device: &Device) -> Result<Self::Batch>;
    fn forward(&self, batch: &Self::Batch) -> Result<Tensor<2>>;

    /// The batch's unit vectors, on the host.
    fn vectors(&self, batch: &Self::Batch) -> Result<Vec<Vec<f32>>> {
        let vectors = vlm_core::ops::unit_length(self.forward(batch)?);
        let [_, width] = vectors.dims();
        let values: Vec<f32> = vectors.into_data().iter().collect();
        Ok(values.chunks(width).map(<[f32]>::to_vec).collect())
    }
}

pub(crate) struct Images<'a>(pub &'a ImageProcessor, pub &'a Tower<PatchEncoder>);

impl Pipeline for Images<'_> {
    type Input<'a> = ImageSource<'a>;
    type Prepared = Pixels;
    type Batch = Visual;

    fn tokens(&self) -> usize {
        self.1.encoder().length()
    }

    fn prepare(&self, input: ImageSource) -> Result<Pixels> {
        Ok(self.0.prepare(&input)?)
    }

    fn is_truncated(_: &Pixels) -> bool {
        false
    }

    fn batch(&self, prepared: &[Pixels], device: &Device) -> Result<Visual> {
        Ok(self.0.batch(prepared, device))
    }

    fn forward(&self, batch: &Visual) -> Result<Tensor<2>> {
        Ok(self.1.embed_visual(batch)?)
    }
}

pub(crate) struct Texts<'a>(pub &'a TextProcessor, pub &'a Tower<TextTransformer>);

impl Pipeline for Texts<'_> {
    type Input<'a> = String;
    type Prepared = TokenIds;
    type Batch = Text;

    fn tokens(&self) -> usize {
        self.0.max_length
    }

    fn prepare(&self, input: String) -> Result<TokenIds> {
        Ok(self.0.prepare(&input)?)
    }

    fn is_truncated(prepared: &TokenIds) -> bool {
        prepared.truncated
    }

    fn batch(&self, prepared: &[TokenIds], device: &Device) -> Result<Text> {
        Ok(self.0.batch(prepared, device)?)
    }

    fn forward(&self, batch: &Text) -> Result<Tensor<2>> {
        Ok(self.1.embed_text(batch)?)
    }
}

/// Embeds each input, handing its tag on to its result. An input that is already an error stays one.
pub(crate) fn embed<'a, P: Pipeline, Tag>(
    pipeline: impl Fn() -> Result<P>,
    workers: &Workers,
    device: &Device,
    inputs: impl Iterator<Item = (Tag, Result<P::Input<'a>>)>,
) -> impl Iterator<Item = (Tag, Result<Embedding>)> {
    let mut inputs = inputs.fuse();
    let windows = std::iter::from_fn(move || {
        let pipeline = match pipeline() {
            Ok(pipeline) => pipeline,
            Err(missing) => return inputs.next().map(|(tag, _)| vec![(tag, Err(missing))]),
        };
        let batch = ((TOKENS_PER_THREAD * workers.threads()).min(MAX_BATCH_TOKENS) / pipeline.tokens().max(16)).max(1);
        let window = (INPUTS_PER_THREAD * workers.threads()).next_multiple_of(batch);
        let (tags, window): (Vec<_>, Vec<_>) = inputs.by_ref().take(window).unzip();
        (!tags.is_empty())
            .then(|| tags.into_iter().zip(workers.run(|| embed_window(&pipeline, window, batch, device))).collect())
    });
    windows.flatten()
}

fn embed_window<P: Pipeline>(
    pipeline: &P,
    inputs: Vec<Result<P::Input<'_>>>,
    batch: usize,
    device: &Device,
) -> Vec<Result<Embedding>> {
    let prepared: Vec<_> = inputs.into_par_iter().with_max_len(1).map(|input| pipeline.prepare(input?)).collect();
    let mut good = Vec::new();
    let outcomes: Vec<Result<()>> = prepared.into_iter().map(|prepared| prepared.map(|item| good.push(item))).collect();
    let mut embeddings = good.chunks(batch).flat_map(|items| embed_batch(pipeline, items, device));
    outcomes
        .into_iter()
        .map(|outcome| outcome.and_then(|()| embeddings.next().expect("one result for each prepared input")))
        .collect()
}

fn embed_batch<P: Pipeline>(pipeline: &P, items: &[P::Prepared], device: &Device) -> Vec<Result<Embedding>> {
    let vectors = match pipeline.batch(items, device).and_then(|batch| pipeline.vectors(&batch)) {
        Ok(vectors) => vectors,
        Err(error) => return items.iter().map(|_| Err(Error::Run(error.to_string()))).collect(),
    };
    let checked = vectors.into_iter().zip(items).map(|(vector, item)| {
        if vector.iter().all(|value| value.is_finite()) && vector.iter().any(|&value| value != 0.0) {
            return Ok(Embedding { vector, truncated: P::is_truncated(item) });
        }
        Err(Error::Run("it gives a vector that is zero or not finite; get a fresh copy of its weights".into()))
    });
    checked.collect()
}
