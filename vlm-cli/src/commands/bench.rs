use std::io::Write;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde_json::json;
use vlm::DeviceChoice;
use vlm::bench::{self, Weights};

use crate::common::{Common, count};

/// Time a model on this machine, without decoding or tokenizing
#[derive(Args)]
#[command(after_help = "Example: vlm bench image text --batch 1,16")]
pub struct Bench {
    /// What to time
    #[arg(value_name = "CASE", default_values = ["image", "text"])]
    cases: Vec<Case>,
    /// Items in each call; several sizes are separated by commas [default: 1,16; 1 for decode, first-token and search, 256 for graph, 32 for train-small and 8 for train-base]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = count())]
    batch: Vec<usize>,
    /// Threads that call the model at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count())]
    callers: usize,
    /// How long to time each line
    #[arg(long, value_name = "N", default_value_t = 2)]
    seconds: u64,
    /// The tokens in the prompt that decoding follows
    #[arg(long, value_name = "N", default_value_t = 81)]
    context: usize,
    /// The items in the index that is searched
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    items: usize,
    /// Use random weights of full size, which need no download; with --model, only its config is read
    #[arg(long)]
    random: bool,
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
    /// A fused model's reply, such as ViLT's, BLIP's or LXMERT's, named by --model
    Fused,
    /// A multimodal model's tokens, after a prompt
    Decode,
    /// A multimodal model's first token, after one untiled picture
    FirstToken,
    /// Exact searches of an index of random vectors
    Search,
    /// GraphAdapter's training steps, on 1,000 classes of random vectors
    Graph,
    /// Training steps of a transformer of 6 layers of width 256, on 96 tokens
    TrainSmall,
    /// Training steps of a transformer of 12 layers of width 768, on 196 tokens
    TrainBase,
}

impl Bench {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        for case in &self.cases {
            let (name, case, batches) = match case {
                Case::Image => ("image", bench::Case::Image, &[1, 16][..]),
                Case::Text => ("text", bench::Case::Text, &[1, 16][..]),
                Case::Encoder => ("encoder", bench::Case::Encoder, &[1, 16][..]),
                Case::Fused => ("fused", bench::Case::Fused, &[1, 16][..]),
                Case::Decode => ("decode", bench::Case::Decode { context: self.context }, &[1][..]),
                Case::FirstToken => ("first-token", bench::Case::FirstToken, &[1][..]),
                Case::Search => ("search", bench::Case::Search { items: self.items }, &[1][..]),
                Case::TrainSmall => ("train-small", bench::Case::TrainSmall, &[32][..]),
                Case::TrainBase => ("train-base", bench::Case::TrainBase, &[8][..]),
                Case::Graph => ("graph", bench::Case::Graph, &[256][..]),
            };
            let weights = if self.random {
                Weights::Random(self.common.model.as_deref())
            } else {
                Weights::Pretrained(self.common.model_or(case.default_model()))
            };
            let bench = bench::Bench::new(case, weights, &self.common.options())?;
            for &batch in if self.batch.is_empty() { batches } else { &self.batch } {
                self.print(
                    name,
                    &bench,
                    batch,
                    bench.time(batch, self.callers, Duration::from_secs(self.seconds))?,
                    out,
                )?;
            }
        }
        Ok(())
    }

    fn print(
        &self,
        name: &str,
        bench: &bench::Bench,
        batch: usize,
        rate: f64,
        out: &mut impl Write,
    ) -> std::io::Result<()> {
        let (precision, threads, callers) = (bench.precision(), bench.threads(), self.callers);
        let device = DeviceChoice::of(bench.device()).unwrap_or_default();
        let isa = (device == DeviceChoice::Cpu).then(vlm::core::ops::instruction_set);
        if self.common.json {
            let line = json!({
                "case": name, "device": device.to_string(), "precision": precision.to_string(), "batch": batch,
                "isa": isa, "threads": threads, "callers": callers, "per_s": (rate * 1000.0).round() / 1000.0,
            });
            return writeln!(out, "{line}");
        }
        let isa = isa.map(|isa| format!(" ({isa})")).unwrap_or_default();
        writeln!(
            out,
            "{name:5}  {device}{isa}  {precision}  threads {threads}  callers {callers}  batch {batch:<3} {rate:8.2} a second"
        )
    }
}
