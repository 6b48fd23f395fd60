//! Training samples, and how they become batches.

mod visual;

use std::any::Any;

use burn::tensor::Device;
use vlm_core::{Batch, Error, Fields, Further, Result, Rng};

pub use visual::{Regions, VisualSample};

use crate::text::TokenIds;

/// A picture or clip with one text.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sample {
    /// What is seen.
    pub visual: VisualSample,
    /// What is said of it.
    pub text: TokenIds,
    /// Words for what a detector saw in it.
    pub tags: Option<TokenIds>,
    /// Equal for samples of one picture. Without it, pictures are the same if their values are.
    pub picture_id: Option<u64>,
    /// Further pictures, each with the same text.
    pub views: Vec<Sample>,
    /// The texts that are chosen among, each joined to the question.
    pub choices: Vec<TokenIds>,
    /// Labels, and anything else that an objective reads.
    pub fields: Fields,
}

impl Sample {
    /// A plain pair.
    pub fn new(visual: impl Into<VisualSample>, text: TokenIds) -> Self {
        let (tags, picture_id, views, choices, fields) = Default::default();
        Self { visual: visual.into(), text, tags, picture_id, views, choices, fields }
    }

    /// Adds the picture's tags.
    #[must_use]
    pub fn with_tags(self, tags: TokenIds) -> Self {
        Self { tags: Some(tags), ..self }
    }

    /// Names the picture, so that differently augmented views of it are known to be the same.
    #[must_use]
    pub fn with_picture_id(self, id: u64) -> Self {
        Self { picture_id: Some(id), ..self }
    }

    /// Adds a field of any type, which objectives read with [`Batch::field`].
    #[must_use]
    pub fn with(mut self, field: impl Any + Send + Sync) -> Self {
        self.fields.insert(field);
        self
    }

    /// Samples as one batch, padded to the longest text, clip or list of regions.
    ///
    /// # Errors
    ///
    /// If there is none, they differ in kind or size, or only some have tags.
    pub fn stack<'a>(samples: impl IntoIterator<Item = &'a Self>, device: &Device) -> Result<Batch> {
        let samples: Vec<_> = samples.into_iter().collect();
        let visual = VisualSample::stack(samples.iter().map(|sample| &sample.visual), device)?;
        let ids = samples.iter().map(|sample| sample.picture_id.unwrap_or_else(|| sample.visual.fingerprint()));
        let mut batch = Batch::new(visual, TokenIds::stack(samples.iter().map(|sample| &sample.text))?)?
            .with_picture_ids(ids.collect())?
            .with_fields(samples.iter().map(|sample| sample.fields.clone()).collect())?;
        let (rows, views) = further(&samples, |sample| &sample.views);
        if !views.is_empty() {
            batch = batch.with_views(Further { items: Self::stack(views, device)?, rows })?;
        }
        let (rows, choices) = further(&samples, |sample| &sample.choices);
        if !choices.is_empty() {
            batch = batch.with_choices(Further { items: TokenIds::stack(choices)?, rows })?;
        }
        match samples.iter().filter_map(|sample| sample.tags.as_ref()).collect::<Vec<_>>() {
            tags if tags.is_empty() => Ok(batch),
            tags if tags.len() == samples.len() => batch.with_tags(TokenIds::stack(tags)?),
            _ => Err(Error::Input("only some samples have tags; give the others the tags of an empty text".into())),
        }
    }
}

/// What all the samples have of one kind, after the row that each is from.
fn further<'a, T>(samples: &[&'a Sample], own: fn(&Sample) -> &[T]) -> (Vec<usize>, Vec<&'a T>) {
    (0..).zip(samples).flat_map(|(row, &sample)| own(sample).iter().map(move |item| (row, item))).unzip()
}

/// Each sample once, in order, in batches of at most `size`: for evaluation.
pub fn batches<'a>(samples: &'a [Sample], size: usize, device: &'a Device) -> impl Iterator<Item = Result<Batch>> + 'a {
    samples.chunks(size.max(1)).map(|samples| Sample::stack(samples, device))
}

/// Batches without end, in a new seeded order on each pass over the samples: for training.
pub fn shuffled<'a>(
    samples: &'a [Sample],
    size: usize,
    seed: u64,
    device: &'a Device,
) -> impl Iterator<Item = Result<Batch>> + 'a {
    let (mut rng, mut waiting) = (Rng::with_seed(seed), Vec::new());
    std::iter::repeat_with(move || {
        // Too few to fill a batch wait for the next pass, since a small batch has few negatives.
        if waiting.len() < size {
            waiting = samples.iter().collect();
            rng.shuffle(&mut waiting);
        }
        Sample::stack(waiting.split_off(waiting.len().saturating_sub(size)), device)
    })
}
