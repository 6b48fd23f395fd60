use std::io::Write;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde_json::json;
use vlm::{Towers, bench};

use crate::common::{Common, count};

/// Time the model's towers on this machine, without decoding or tokenizing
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
    Image,
    Text,
}

impl Bench {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        for case in &self.cases {
            let (name, case, tower) = match case {
                Case::Image => ("image", bench::Case::Image, Towers::Image),
                Case::Text => ("text", bench::Case::Text, Towers::Text),
            };
            let model = self.common.load(tower)?;
            let (device, isa) = (self.common.device_name(), vlm::core::ops::instruction_set());
            let (precision, threads, callers) = (model.precision().to_string(), model.threads(), self.callers);
            for &batch in &self.batch {
                let rate =
                    bench::Bench { case, batch, callers, duration: Duration::from_secs(self.seconds) }.run(&model)?;
                if self.common.json {
                    let line = json!({
                        "case": name, "device": device, "precision": precision, "batch": batch,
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
        }
        Ok(())
    }
}
