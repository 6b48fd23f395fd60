//! Pre-trains a small model on generated pictures of shapes, and shows on held-out ones that it
//! learned across modalities. It fails if it did not.
//!
//! `cargo run --release -p pretrain -- [FUSION...]`

mod exam;

use std::time::Instant;

use anyhow::{Context, bail};
use vlm::compose::*;

const FUSIONS: [&str; 6] =
    ["single-stream", "co-attention", "shared-co-attention", "cross-attention", "hybrid", "dual-encoder"];
const WIDTH: usize = 64;
const BATCH: usize = 32;
fn env(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}

fn main() -> anyhow::Result<()> {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let names = match names.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => FUSIONS[..1].to_vec(),
        ["all"] => FUSIONS.to_vec(),
        ref names => names.to_vec(),
    };
    let device = Device::flex();
    let steps = env("STEPS", 500.0) as usize;
    let (training, held_out) = (shapes::samples(steps * BATCH, 1), shapes::samples(960, 2));
    for name in names {
        println!("{name}");
        let (task, began) =
            (task(name, &mut Init::new(&device.clone().autodiff(), env("SEED", 0.0) as u64))?, Instant::now());
        let task = Trainer::new(task, TrainConfig::new(steps).with_learning_rate(env("LR", 2e-3)))?
            .on_step(|progress| {
                if progress.step % 100 == 0 {
                    println!(
                        "  step {:3}  {:4.0} s  {}",
                        progress.step,
                        began.elapsed().as_secs_f32(),
                        progress.report
                    );
                }
            })
            .fit(shuffled(&training, BATCH, 0, &device))?;
        exam::sit(&task.valid(), &held_out, &device).with_context(|| format!("{name} did not learn"))?;
    }
    Ok(())
}

fn task(fusion: &str, init: &mut Init) -> anyhow::Result<Task<AnyVlp>> {
    let layers = |depth| {
        let mut t = TransformerConfig::pre_norm(WIDTH, 4, depth);
        t.block.hidden_width = env("H", 128.0) as usize;
        t
    };
    let vision =
        PatchEncoderConfig::new(shapes::SIDE, 8, layers(env("VD", 1.0) as usize)).with_class_token(false).init(init)?;
    let text = TextTransformerConfig::new(shapes::WORDS.len(), shapes::MAX_LENGTH, layers(0)).init(init)?;
    let (widths, dual) = (Widths::of(&vision, &text), DualEncoderConfig::projecting(WIDTH));
    let fd = env("FD", 2.0) as usize;
    let fusion = match fusion {
        "single-stream" => AnyFusion::new(SingleStreamConfig::new(layers(fd)).init(widths, init)?),
        "co-attention" => AnyFusion::new(CoAttentionConfig::new(layers(fd)).init(widths, init)?),
        "shared-co-attention" => {
            AnyFusion::new(CoAttentionConfig::new(layers(fd)).with_shared(true).init(widths, init)?)
        }
        "cross-attention" => AnyFusion::new(CrossAttentionConfig::new(layers(fd)).init(widths, init)?),
        "hybrid" => AnyFusion::new(
            HybridConfig::new(dual).init(CrossAttentionConfig::new(layers(fd)).init(widths, init)?, init)?,
        ),
        "dual-encoder" => AnyFusion::new(dual.init(widths, init)?),
        other => bail!("{other:?} is not a fusion; choose `all`, or among {}", FUSIONS.join(", ")),
    };
    let mixes = fusion.profile().text_reads_vision;
    let mut task = Task::new(Vlp::new(AnyVision::new(vision), AnyText::new(text), fusion)?, init);
    if !mixes || env("VLC", 1.0) > 0.0 {
        task = task.with(1.0, ContrastiveConfig::new())?;
    }
    if !mixes {
        return Ok(task);
    }
    Ok(task.with(1.0, MaskedLanguageConfig::new(shapes::MASK).with_rate(0.4))?.with(1.0, MatchingConfig::new())?)
}
