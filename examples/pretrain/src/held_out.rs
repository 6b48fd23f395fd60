//! What the trained model can do on pictures that it has not seen.

use std::ops::Range;

use anyhow::{Context, ensure};
use vlm::compose::shapes::{COLOURS, SHAPES, Scene};
use vlm::compose::*;

const PASS_MARK: f64 = 0.9;
/// How far above chance a model may be with the wrong picture.
const LUCK: f64 = 0.05;

pub fn test(task: &Task<AnyVlp>, samples: &[Sample], device: &Device) -> anyhow::Result<()> {
    let batch = Sample::stack(samples, device)?;
    let Some(language) = task.objective::<MaskedLanguageConfig>() else {
        return report("right caption among 24", caption_accuracy(task.model(), &batch)?);
    };
    let other_pictures =
        VisualSample::stack(samples[1..].iter().chain(&samples[..1]).map(|sample| &sample.visual), device)?;
    let shuffled = batch.clone().with_visual(other_pictures)?;
    let mut results = Vec::new();
    for (kind, words) in [("colour", COLOURS), ("shape", SHAPES)] {
        let [seen, guessed] =
            [&batch, &shuffled].map(|batch| word_accuracy(language, &Pass::new(task.model(), batch), &words));
        let (guessed, chance) = (guessed?, 1.0 / words.len() as f64);
        results.push(report(&format!("masked {kind}"), seen?));
        println!("  {:5.1}%  with another picture, where chance is {:.1}%", 100.0 * guessed, 100.0 * chance);
        ensure!(guessed < chance + LUCK, "it knows the {kind} without the picture");
    }
    let matching = evaluate(task, batches(samples, 32, device))?.get("matching.accuracy").context("no false pair")?;
    results.push(report("matching", matching));
    results.into_iter().collect()
}

fn report(what: &str, accuracy: f64) -> anyhow::Result<()> {
    println!("  {:5.1}%  {what}", 100.0 * accuracy);
    ensure!(accuracy > PASS_MARK, "{what} is not above {}%", 100.0 * PASS_MARK);
    Ok(())
}

fn word_accuracy(language: &MaskedLanguage, pass: &Pass, words: &Range<u32>) -> anyhow::Result<f64> {
    let text = pass.batch().text();
    let hidden = Selection::from_fn(text.dims(), |row, at| text.row(row).get(at).is_some_and(|id| words.contains(id)));
    Ok(language.loss_at(pass, &hidden)?.metric("accuracy").context("no word is hidden")?.value().into_scalar())
}

fn caption_accuracy(model: &AnyVlp, batch: &Batch) -> anyhow::Result<f64> {
    let captions = shapes::all_captions();
    let pictures = model.embed_vision(&model.encode_vision(batch.visual(), None)?)?;
    let texts = model.embed_text(&model.encode_text(&TokenIds::stack(&captions)?)?)?;
    let chosen = pictures.matmul(vlm::core::ops::unit_length(texts).transpose()).argmax(1).into_data();
    let is_right = |(chosen, scene): &(u32, &Scene)| {
        captions[*chosen as usize].ids.ends_with(&[scene.colour, scene.shape, shapes::END])
    };
    Ok(chosen.iter().zip(batch.field()?).filter(is_right).count() as f64 / batch.size() as f64)
}
