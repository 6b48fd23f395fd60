use vlm_core::{Model, Part, Pass};
use vlm_data::Sample;

use super::outputs::{expect_same, prepare};
use crate::{Error, Result};

/// Checks that the fusion's profile tells the truth about which modality reads which, since objectives go by it.
///
/// # Errors
///
/// If it does not, or the model does not take the samples.
pub fn mixing<M: Model + Part>(model: &M, samples: &[Sample]) -> Result<()> {
    let (model, batch) = prepare(model, samples)?;
    let (pass, profile, size) = (Pass::new(&model, &batch), model.profile().fusion, batch.size());
    let own = pass.fused()?.streams;
    let fuse = |pair: &dyn Fn(usize) -> (usize, usize)| pass.fuse_pairs(&(0..size).map(pair).collect::<Vec<_>>());
    let with_other_pictures = fuse(&|row| ((row + 1) % size, row))?.streams.text;
    let with_other_texts = fuse(&|row| (row, (row + 1) % size))?.streams.vision;
    for (claim, is_claimed, own, other) in [
        ("text_reads_vision", profile.text_reads_vision, own.text, with_other_pictures),
        ("vision_reads_text", profile.vision_reads_text, own.vision, with_other_texts),
    ] {
        let [own, other] = [own.real().take(own.values())?, own.real().take(other.values())?]
            .map(|values| values.map_or(Vec::new(), |values| values.into_data().iter().collect()));
        if expect_same(claim, &own, &other, "").is_ok() == is_claimed {
            return Err(Error::Check(format!(
                "the fusion's profile has `{claim}` as {is_claimed}, and its outputs say otherwise"
            )));
        }
    }
    Ok(())
}
