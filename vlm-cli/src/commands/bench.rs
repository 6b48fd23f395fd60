use std::io::Write;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde_json::json;
use vlm::{Precision, Towers, bench};

use crate::common::{Common, count};

/// Time a model on this machine, without decoding or tokenizing
#[derive(Args)]
#[command(after_help = "Example: vlm bench image text --batch 1,16")]
pub struct Bench {
    /// What to time
    #[arg(value_name = "CASE", default_values = ["image", "text"])]
    cases: Vec<Case>,
    /// Items in each call; several sizes are separated by commas
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,16", value_parser = count())]
    batch: Vec<usize>,
    /// Threads that call the model at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count())]
    callers: usize,
    /// How long to time each line
    #[arg(long, value_name = "N", default_value_t = 2)]
    seconds: u64,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// A dual encoder's tower for pictures
    Image,
    /// A dual encoder's tower for texts
    Text,
    /// A ViT, DINOv2, ResNet, DETR or BERT, named by --model
    Encoder,
}

impl Bench {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let (callers, duration) = (self.callers, Duration::from_secs(self.seconds));
        for case in &self.cases {
            let (name, case, tower) = match case {
                Case::Image => ("image", bench::Case::Image, Towers::Image),
                Case::Text => ("text", bench::Case::Text, Towers::Text),
                Case::Encoder => {
                    let model = bench::Encoder::load(self.common.model(), self.common.options())?;
                    self.print(
                        "encoder",
                        model.precision(),
                        model.threads(),
                        |batch| model.time(batch, callers, duration),
                        out,
                    )?;
                    continue;
                }
            };
            let model = self.common.load(tower)?;
            self.print(
                name,
                model.precision(),
                model.threads(),
                |batch| bench::Bench { case, batch, callers, duration }.run(&model),
                out,
            )?;
        }
        Ok(())
    }

    fn print(
        &self,
        name: &str,
        precision: Precision,
        threads: usize,
        time: impl Fn(usize) -> vlm::Result<f64>,
        out: &mut impl Write,
    ) -> anyhow::Result<()> {
        let (device, isa, callers) = (self.common.device_name(), vlm::core::ops::instruction_set(), self.callers);
        for &batch in &self.batch {
            let rate = time(batch)?;
            if self.common.json {
                let line = json!({
                    "case": name, "device": device, "precision": precision.to_string(), "batch": batch,
                    "isa": isa, "threads": threads, "callers": callers, "per_s": (rate * 100.0).round() / 100.0,
                });
                writeln!(out, "{line}")?;
            } else {
                writeln!(
                    out,
                    "{name:5}  {device} ({isa})  {precision}  threads {threads}  callers {callers}  batch {batch:<3} {rate:8.1} a second"
                )?;
            }
        }
        Ok(())
    }
}
