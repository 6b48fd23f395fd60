//! Turns a stream of inputs into a stream of results, one for each, a window at a time.

use burn::tensor::{Device, Tensor};
use rayon::prelude::*;
use vlm_core::{Rng, Visual};
use vlm_data::picture::{ImageProcessor, Pixels};
use vlm_data::text::{TextProcessor, TokenIds};
use vlm_encoders::{PatchEncoder, TextTransformer};
use vlm_fusion::Tower;

use crate::workers::Workers;
use crate::{Embedding, Error, ImageSource, Result};

/// Enough rows to use each loaded weight well, and few enough that activations stay in a core's cache.
const BATCH_TOKENS: usize = 256;
/// Inputs differ in cost, so each thread gets several batches of a window.
const BATCHES_PER_THREAD: usize = 4;

/// A tower with its preprocessing.
pub(crate) trait Pipeline: Sync {
    type Input<'a>: Send;
    type Prepared: Send + Sync;

    /// The most tokens that an input becomes.
    fn tokens(&self) -> usize;
    fn prepare(&self, input: Self::Input<'_>) -> Result<Self::Prepared>;
    fn is_truncated(prepared: &Self::Prepared) -> bool;
    fn forward(&self, batch: &[Self::Prepared], device: &Device) -> vlm_core::Result<Tensor<2>>;

    /// The inputs that go through the tower together. Batches run side by side, and a thread that
    /// has none left helps inside another's.
    fn batch_size(&self) -> usize {
        (BATCH_TOKENS / self.tokens()).max(1)
    }

    /// The batch's unit vectors, on the host, each with the length that it had.
    fn vectors(&self, batch: &[Self::Prepared], device: &Device) -> vlm_core::Result<Vec<(Vec<f32>, f32)>> {
        let raw = self.forward(batch, device)?;
        let ([_, width], lengths) = (raw.dims(), raw.clone().square().sum_dim(1).sqrt());
        let values: Vec<f32> =
            Tensor::cat(vec![vlm_core::ops::unit_length(raw), lengths], 1).into_data().iter().collect();
        Ok(values.chunks(width + 1).map(|row| (row[..width].into(), row[width])).collect())
    }
}

pub(crate) struct Images<'a>(pub &'a ImageProcessor, pub &'a Tower<PatchEncoder>);

impl Pipeline for Images<'_> {
    /// A picture, with the generator that augments it, if it is to be.
    type Input<'a> = (ImageSource<'a>, Option<Rng>);
    type Prepared = Pixels;

    fn tokens(&self) -> usize {
        self.1.encoder().length()
    }

    fn prepare(&self, (source, rng): Self::Input<'_>) -> Result<Pixels> {
        Ok(match rng {
            None => self.0.prepare(&source),
            Some(mut rng) => self.0.prepare_augmented(&source, &mut rng),
        }?)
    }

    fn is_truncated(_: &Pixels) -> bool {
        false
    }

    fn forward(&self, batch: &[Pixels], device: &Device) -> vlm_core::Result<Tensor<2>> {
        self.1.embed_visual(&Visual::Pixels(Pixels::stack(batch, device)?))
    }
}

pub(crate) struct Texts<'a>(pub &'a TextProcessor, pub &'a Tower<TextTransformer>);

impl Pipeline for Texts<'_> {
    type Input<'a> = String;
    type Prepared = TokenIds;

    fn tokens(&self) -> usize {
        self.0.max_length
    }

    fn prepare(&self, input: String) -> Result<TokenIds> {
        Ok(self.0.prepare(&input)?)
    }

    fn is_truncated(prepared: &TokenIds) -> bool {
        prepared.truncated
    }

    fn forward(&self, batch: &[TokenIds], _: &Device) -> vlm_core::Result<Tensor<2>> {
        self.1.embed_text(&TokenIds::stack(batch)?)
    }
}

/// Embeds each input, handing its tag on to its result. An input that is already an error stays one.
pub(crate) fn embed<'a, P: Pipeline, Tag>(
    pipeline: impl Fn() -> Result<P>,
    workers: &Workers,
    device: &Device,
    inputs: impl Iterator<Item = (Tag, Result<P::Input<'a>>)>,
) -> impl Iterator<Item = (Tag, Result<Embedding>)> {
    // Windows start small, so that the first results come quickly.
    let (mut inputs, mut depths) = (inputs.fuse(), 1..BATCHES_PER_THREAD);
    let windows = std::iter::from_fn(move || {
        let pipeline = match pipeline() {
            Ok(pipeline) => pipeline,
            Err(missing) => return inputs.next().map(|(tag, _)| vec![(tag, Err(missing))]),
        };
        let window = depths.next().unwrap_or(BATCHES_PER_THREAD) * workers.threads() * pipeline.batch_size();
        let (tags, window): (Vec<_>, Vec<_>) = inputs.by_ref().take(window).unzip();
        let batches = window.into_par_iter().chunks(pipeline.batch_size()).with_max_len(1);
        let results =
            || workers.run(|| batches.flat_map_iter(|batch| embed_batch(&pipeline, batch, device)).collect::<Vec<_>>());
        (!tags.is_empty()).then(|| tags.into_iter().zip(results()).collect())
    });
    windows.flatten()
}

fn embed_batch<P: Pipeline>(
    pipeline: &P,
    inputs: Vec<Result<P::Input<'_>>>,
    device: &Device,
) -> Vec<Result<Embedding>> {
    let prepared: Vec<_> = inputs.into_par_iter().map(|input| pipeline.prepare(input?)).collect();
    let mut batch = Vec::new();
    let places: Vec<Result<usize>> = prepared
        .into_iter()
        .map(|item| {
            batch.push(item?);
            Ok(batch.len() - 1)
        })
        .collect();
    let vectors = if batch.is_empty() { Ok(Vec::new()) } else { pipeline.vectors(&batch, device) };
    let embedding = |place: usize| {
        let (vector, raw_length) = vectors.as_ref().map_err(|error| Error::Run(error.to_string()))?[place].clone();
        if vector.iter().all(|value| value.is_finite()) && vector.iter().any(|&value| value != 0.0) {
            return Ok(Embedding { vector, raw_length, truncated: P::is_truncated(&batch[place]) });
        }
        Err(Error::Run("it gives a vector that is zero or not finite; get a fresh copy of its weights".into()))
    };
    places.into_iter().map(|place| embedding(place?)).collect()
}
