use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use vlm::recipe::{Event, Outcome, Recipe};

use super::{one_line, path_text};
use crate::common::Common;
use crate::progress;

/// Train or fine-tune a model from a recipe
#[derive(Args)]
#[command(after_help = "Example: vlm train examples/recipes/lora.toml --data ~/datasets --out tuned")]
pub struct Train {
    /// A TOML file: the model, its objectives, the data and the settings
    recipe: PathBuf,
    /// A new folder for checkpoints and curves; in the end it is a model that --model accepts
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Go on from that folder's checkpoint, if it has one
    #[arg(long)]
    resume: bool,
    /// Take no further step, and make a stopped run's best checkpoint the model
    #[arg(long)]
    finish: bool,
    /// Where the relative paths of the recipe's data start [default: the recipe's folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Train {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let mut recipe = Recipe::read(&self.recipe)?;
        recipe.data_folder = self.data.clone().unwrap_or(recipe.data_folder);
        if let Some(model) = &self.common.model {
            recipe.model.pretrained = Some(model.canonicalize().unwrap_or_else(|_| model.clone()));
        }
        let (stop, bar) = (Arc::<AtomicBool>::default(), progress::training(recipe.train.steps));
        let say = |line: String| drop(bar.suspend(|| writeln!(io::stderr(), "{line}")));
        let run = recipe.run(&self.out)?.resuming(self.resume).finishing(self.finish).stopping_on(stop.clone());
        let outcome = recipe.train(run, &self.common.options(), |event| match event {
            Event::Started(done) => {
                // Until now there was nothing to save, and Ctrl-C ended the program at once.
                stop_on_signal(stop.clone()).unwrap_or_else(|cause| say(format!("Ctrl-C will not save: {cause}")));
                bar.set_position(done as u64);
                bar.reset_eta();
            }
            Event::Step(step) => {
                bar.set_position(step.step as u64);
                bar.set_message(format!("loss {:.3}", step.loss));
                if bar.is_hidden() && step.step.is_multiple_of(recipe.train.steps.div_ceil(20)) {
                    say(format!("step {}  {}", step.step, step.report));
                }
            }
            Event::Validated(done, report) => say(format!("step {done}  held out: {report}")),
            Event::Skipped(fault) => say(one_line(&format!("skipped: {fault}"))),
            _ => {}
        });
        drop(bar);
        match outcome {
            Err(error @ vlm::Error::Train(vlm::train::Error::NotFinite { .. })) => {
                anyhow::bail!("{error}. --finish makes a model of the best checkpoint, if there is one")
            }
            outcome => self.print(&outcome?, out),
        }
    }

    fn print(&self, outcome @ Outcome { steps, skipped, .. }: &Outcome, out: &mut impl Write) -> anyhow::Result<()> {
        if *skipped > 0 {
            writeln!(io::stderr(), "{skipped} skipped").ok();
        }
        anyhow::ensure!(
            outcome.finished,
            "stopped after step {steps}, which is saved; go on with --resume, or take the best so far with --finish"
        );
        if let Some((before, after)) =
            outcome.initial_loss.zip(outcome.validation_loss).filter(|(before, after)| after >= before)
        {
            writeln!(
                io::stderr(),
                "the held-out loss has not fallen, from {before:.4} to {after:.4}; try a lower learning rate"
            )
            .ok();
        }
        if self.common.json {
            return Ok(writeln!(out, "{}", serde_json::to_string(outcome)?)?);
        }
        let best = outcome.best_step.zip(outcome.validation_loss);
        let best = best.map(|(step, loss)| format!(", as it was at step {step}, with a held-out loss of {loss:.4}"));
        Ok(writeln!(out, "{steps} steps; the model is in {}{}", path_text(&self.out), best.unwrap_or_default())?)
    }
}

/// A second signal ends the program at once.
fn stop_on_signal(stop: Arc<AtomicBool>) -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(move || {
        if stop.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
        writeln!(io::stderr(), "saving after this step").ok();
    })
}
