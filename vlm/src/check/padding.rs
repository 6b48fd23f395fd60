use vlm_core::{Batch, Model, Part, Rng, Text, Trainable, Visual};
use vlm_data::Sample;
use vlm_objectives::Task;

use super::outputs::{Outputs, expect_same, prepare, scramble};
use crate::Result;

/// Checks that each sample gives the same outputs alone as in the batch, where it is padded and has neighbours.
///
/// # Errors
///
/// If an output differs, or the model does not take the samples.
pub fn neighbours<M: Model + Part>(model: &M, samples: &[Sample]) -> Result<()> {
    let samples = &with_a_short_text(samples);
    let (model, batch) = prepare(model, samples)?;
    let together = Outputs::of(&model, &batch, None)?;
    let device = model.token_embeddings().device();
    for (row, sample) in samples.iter().enumerate() {
        let alone = Outputs::of(&model, &Sample::stack([sample], &device)?, None)?;
        for (alone, together) in alone.0.iter().zip(&together.0) {
            let when = format!("sample {row} is padded and batched with others");
            expect_same(alone.name, &alone.rows[0].concat(), &together.rows[row].concat(), &when)?;
        }
    }
    Ok(())
}

/// Checks that what stands in the padding changes no output and no loss.
///
/// # Errors
///
/// If one differs, or the task does not take the samples.
pub fn padding<M: Model + Part>(task: &Task<M>, samples: &[Sample]) -> Result<()> {
    const WHEN: &str = "the padding holds other values";
    let (model, clean) = prepare(task.model(), &with_a_short_text(samples))?;
    let noisy = with_noisy_padding(&clean, model.profile().vocabulary)?;
    Outputs::of(&model, &clean, None)?.expect_same(&Outputs::of(&model, &noisy, None)?, WHEN)?;

    let task = burn::module::Module::valid(task);
    let [clean, noisy] = [clean, noisy].map(|batch| task.losses(&batch, &mut Rng::with_seed(0)));
    for (clean, noisy) in clean?.terms().iter().zip(noisy?.terms()) {
        let [ours, theirs] = [clean, noisy].map(|term| [term.loss.mean.value().into_scalar()]);
        expect_same(&format!("the losses of `{}`", clean.name), &ours, &theirs, WHEN)?;
    }
    Ok(())
}

/// So that there is padding, whatever the samples.
fn with_a_short_text(samples: &[Sample]) -> Vec<Sample> {
    let mut samples = samples.to_vec();
    if let Some(shortest) = samples.iter_mut().map(|sample| &mut sample.text.ids).min_by_key(|ids| ids.len()) {
        shortest.truncate(shortest.len().max(2) - 1);
    }
    samples
}

fn with_noisy_padding(batch: &Batch, vocabulary: usize) -> vlm_core::Result<Batch> {
    let refill = |text: &Text| {
        text.clone().map_ids(|row, at, id| if text.real().contains(row, at) { id } else { vocabulary as u32 - 1 })
    };
    let visual = match batch.visual().clone() {
        Visual::Regions(features, boxes) => {
            Visual::Regions(scramble(features, |[row, at, _]| !boxes.real().contains(row, at)), boxes)
        }
        Visual::Frames(frames, Some(real)) => {
            Visual::Frames(scramble(frames, |[row, at, ..]| !real.contains(row, at)), Some(real))
        }
        unpadded => unpadded,
    };
    let noisy = batch.clone().with_visual(visual)?.with_text(refill(batch.text()))?;
    batch.tags().into_iter().try_fold(noisy, |noisy, tags| noisy.with_tags(refill(tags)))
}
