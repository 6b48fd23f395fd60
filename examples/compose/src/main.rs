//! A model with an encoder, a fusion and a loss of its own, through the public API alone. It is
//! checked, trained and saved, and then loaded by a new process.
//!
//! `cargo run --release -p compose -- [FOLDER]`, or `-- --load FOLDER`

mod bands;
mod gate;
mod locate;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use vlm::compose::shapes::Scene;
use vlm::compose::*;

use crate::bands::BandsConfig;
use crate::gate::GateConfig;
use crate::locate::{Centre, LocateConfig};

fn main() -> anyhow::Result<()> {
    let (mut arguments, scratch) = (std::env::args_os().skip(1), tempfile::tempdir()?);
    let folder = arguments.next().map_or(scratch.path().join("model"), PathBuf::from);
    if folder == Path::new("--load") {
        let parts = Registry::default()
            .with_vision(BandsConfig::init)
            .with_fusion(GateConfig::init)
            .with_objective::<LocateConfig>();
        let task = parts.load(arguments.next().context("give the folder to load")?, &DeviceChoice::Auto.open()?)?;
        println!("loaded     {}", held_out(&task)?);
        return Ok(());
    }

    let device = DeviceChoice::Auto.open()?;
    let init = &mut Init::new(&device, 0);
    let vision = BandsConfig::new(shapes::SIDE, 4, 48).init(init)?;
    let text =
        TextTransformerConfig::new(shapes::WORDS.len(), shapes::MAX_LENGTH, TransformerConfig::pre_norm(32, 2, 1))
            .init(init)?;
    let fusion = GateConfig::new().init(Widths::of(&vision, &text), init)?;
    let task = Task::new(Vlp::new(vision, text, fusion)?, init)
        .with(1.0, MaskedLanguageConfig::new(shapes::MASK))?
        .with(10.0, LocateConfig::new())?;

    let training = samples(2000, 1)?;
    vlm::check::all(&task, &training[..6])?;
    println!("untrained  {}", held_out(&task)?);
    let task =
        Trainer::new(task, TrainConfig::new(300).with_learning_rate(3e-3))?.fit(shuffled(&training, 32, 0, &device))?;
    println!("trained    {}", held_out(&task)?);

    task.save(&folder, &Preprocessing::default())?;
    ensure!(Command::new(std::env::current_exe()?).arg("--load").arg(&folder).status()?.success(), "loading failed");
    Ok(())
}

/// The generated shapes, each with a field that only this example's loss reads.
fn samples(count: usize, seed: u64) -> anyhow::Result<Vec<Sample>> {
    let with_centre = |sample: Sample| {
        let [left, top, right, bottom] = sample.fields.get::<Scene>().context("a shape has a scene")?.corners;
        Ok(sample.with(Centre([(left + right) / 2.0, (top + bottom) / 2.0])))
    };
    shapes::samples(count, seed).into_iter().map(with_centre).collect()
}

fn held_out(task: &impl Trainable<Batch = Batch>) -> anyhow::Result<Report> {
    Ok(evaluate(task, batches(&samples(256, 2)?, 64, &DeviceChoice::Auto.open()?))?)
}
