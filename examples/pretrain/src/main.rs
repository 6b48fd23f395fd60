//! Pre-trains a small model on generated pictures of shapes, and shows on held-out ones that it
//! learned across modalities. It fails if it did not.
//!
//! `cargo run --release -p pretrain -- [FUSION...]`

mod held_out;

use std::time::Instant;

use anyhow::{Context, bail};
use vlm::compose::*;

const FUSIONS: [&str; 6] =
    ["single-stream", "co-attention", "shared-co-attention", "cross-attention", "hybrid", "dual-encoder"];
const WIDTH: usize = 64;
const STEPS: usize = 500;
const BATCH: usize = 32;

fn main() -> anyhow::Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    let (device, training, unseen) =
        (DeviceChoice::Auto.open()?, shapes::samples(STEPS * BATCH, 1), shapes::samples(960, 2));
    for name in if chosen.is_empty() { FUSIONS.map(String::from).into() } else { chosen } {
        let (task, began) = (task(&name, &mut Init::new(&device, 0))?, Instant::now());
        println!("{name}");
        let task = Trainer::new(task, TrainConfig::new(STEPS).with_learning_rate(4e-3))?
            .on_step(|progress| {
                if progress.step % 100 == 0 {
                    println!(
                        "  step {}  {:2.0} s  loss {:.3}",
                        progress.step,
                        began.elapsed().as_secs_f32(),
                        progress.loss
                    );
                }
            })
            .fit(shuffled(&training, BATCH, 0, &device))?;
        held_out::test(&task, &unseen, &device).with_context(|| format!("{name} did not learn"))?;
    }
    Ok(())
}

fn task(name: &str, init: &mut Init) -> anyhow::Result<Task<AnyVlp>> {
    let layers = |depth| TransformerConfig::new(BlockConfig::new(WIDTH, 4, 2 * WIDTH), depth);
    let vision = PatchEncoderConfig::new(shapes::SIDE, 8, layers(2)).with_class_token(false).init(init)?;
    let text = TextTransformerConfig::new(shapes::WORDS.len(), shapes::MAX_LENGTH, layers(0)).init(init)?;
    let (widths, dual) = (Widths::of(&vision, &text), DualEncoderConfig::projecting(WIDTH));
    let (co_attention, cross_attention) = (CoAttentionConfig::new(layers(1)), CrossAttentionConfig::new(layers(1)));
    let fusion = match name {
        // A dual-stream layer attends twice, and a single-stream one once.
        "single-stream" => AnyFusion::new(SingleStreamConfig::new(layers(2)).init(widths, init)?),
        "co-attention" => AnyFusion::new(co_attention.init(widths, init)?),
        "shared-co-attention" => AnyFusion::new(co_attention.with_shared(true).init(widths, init)?),
        "cross-attention" => AnyFusion::new(cross_attention.init(widths, init)?),
        "hybrid" => AnyFusion::new(HybridConfig::new(dual).init(cross_attention.init(widths, init)?, init)?),
        "dual-encoder" => AnyFusion::new(dual.init(widths, init)?),
        other => bail!("{other:?} is not a fusion; choose among {}", FUSIONS.join(", ")),
    };
    let mixes = fusion.profile().text_reads_vision;
    let model = Vlp::new(AnyVision::new(vision), AnyText::new(text), fusion)?;
    let task = Task::new(model, init).with(1.0, ContrastiveConfig::new())?;
    if !mixes {
        return Ok(task);
    }
    Ok(task.with(1.0, MaskedLanguageConfig::new(shapes::MASK).with_rate(0.4))?.with(1.0, MatchingConfig::new())?)
}
