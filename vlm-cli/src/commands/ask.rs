use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use vlm::Predictor;
use vlm::adapters::Aggregation;
use vlm::assistant::{Chat, Clip, Ending, Generation, VideoOptions};
use vlm::data::picture::looks_like_a_picture;
use vlm::eval::exam::Manner;

use crate::common::{Common, frame_count, positive};

/// Answer a question about a picture or a video
#[derive(Args)]
#[command(after_help = "Example: vlm ask photo.jpg \"What is on the table?\"")]
pub struct Ask {
    /// A picture, a video, or a folder of a video's frames
    file: PathBuf,
    /// The question; for a captioner, the start of the caption, which may be ""
    question: String,
    /// The most tokens in the answer
    #[arg(long, value_name = "N", default_value_t = Generation::default().max_tokens, value_parser = positive())]
    max_tokens: usize,
    /// The width of the beam search of a model such as BLIP
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive())]
    beams: usize,
    /// Above 0, tokens are drawn at random
    #[arg(long, value_name = "T", default_value_t = 0.0)]
    temperature: f32,
    /// Draw only among the likeliest tokens whose probabilities reach this sum
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    top_p: f32,
    /// Seeds the draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Look at a picture only as a whole: many times faster, and blind to fine detail
    #[arg(long)]
    no_tiles: bool,
    /// How many frames of a video to sample [default: up to 8]
    #[arg(long, value_name = "T", value_parser = frame_count())]
    frames: Option<usize>,
    /// How frames become one sequence: s1, s2, s3, d1, d2, max:STRIDE or mean:STRIDE [default: d1, or d2 if that does not fit]
    #[arg(long, value_name = "MODE")]
    aggregate: Option<Aggregation>,
    /// Aggregate frames before the connector, and not after it
    #[arg(long)]
    before_connector: bool,
    /// Choose among these answers, separated by commas
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    choices: Vec<String>,
    #[command(flatten)]
    common: Common,
}

impl Ask {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        self.file.metadata().map_err(vlm::data::Error::reading(&self.file))?;
        if let Some(model) = self.common.load_predictor()? {
            return self.predict(model, out);
        }
        if self.beams > 1 {
            return Err(vlm::Error::Argument("beam search is for models such as BLIP; leave out --beams".into()).into());
        }
        let assistant = self.common.load_assistant()?;
        let generation = Generation {
            max_tokens: self.max_tokens,
            temperature: self.temperature,
            top_p: self.top_p,
            seed: self.seed,
        };
        let mut chat = assistant.chat().with_generation(generation).with_tiles(!self.no_tiles);
        let clip = self.show(&mut chat)?;
        let mut report =
            if self.choices.is_empty() { self.answer(&mut chat, out)? } else { self.choose(&mut chat, out)? };
        if let Some(clip) = clip {
            report["aggregate"] = clip.aggregation().to_string().into();
            report["frames"] =
                clip.frames().iter().map(|(index, time)| json!({"index": index, "time_s": time})).collect();
        }
        Ok(if self.common.json { writeln!(out, "{report}") } else { writeln!(out) }?)
    }

    fn predict(&self, model: Predictor, out: &mut impl Write) -> anyhow::Result<()> {
        if self.temperature > 0.0 || self.aggregate.is_some() || self.before_connector || !self.choices.is_empty() {
            let problem = "--temperature, --aggregate, --before-connector and --choices are for multimodal language models; leave them out";
            return Err(vlm::Error::Argument(problem.into()).into());
        }
        let manner =
            Manner { beams: self.beams, max_tokens: self.max_tokens, frames: self.frames, ..Manner::default() };
        let answer = model.with_manner(manner)?.ask_file(&self.file, &self.question)?;
        let report = json!({"answer": answer, "prompt_tokens": null, "visual_tokens": null, "first_token_s": null, "tokens_per_s": null});
        Ok(if self.common.json { writeln!(out, "{report}") } else { writeln!(out, "{answer}") }?)
    }

    fn show(&self, chat: &mut Chat) -> vlm::Result<Option<Clip>> {
        let (frames, aggregation, before_connector) = (self.frames, self.aggregate, self.before_connector);
        let options = VideoOptions { frames, aggregation, before_connector, question: "" };
        // With a video's options, an animated GIF is a video.
        if options == VideoOptions::default() && looks_like_a_picture(&self.file) {
            return chat.show(&self.file).map(|_| None);
        }
        let clip = chat.show_video(&self.file, VideoOptions { question: &self.question, ..options })?;
        writeln!(io::stderr(), "frames: {}, aggregated as {}", clip.frames().len(), clip.aggregation()).ok();
        Ok(Some(clip))
    }

    fn answer(&self, chat: &mut Chat, out: &mut impl Write) -> anyhow::Result<serde_json::Value> {
        let mut written = Ok(());
        let answer = chat.stream(&self.question, |text| {
            if !self.common.json {
                written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
            }
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written?;
        if answer.ending == Ending::Limit && !self.common.json {
            write!(io::stderr(), " [cut after {} tokens]", answer.ids.len()).ok();
        }
        Ok(json!({
            "answer": answer.text, "complete": answer.ending == Ending::Complete,
            "prompt_tokens": answer.prompt_tokens, "visual_tokens": answer.visual_tokens,
            "first_token_s": answer.first_token.as_secs_f64(), "tokens_per_s": answer.tokens_per_second,
        }))
    }

    fn choose(&self, chat: &mut Chat, out: &mut impl Write) -> anyhow::Result<serde_json::Value> {
        let choices = super::trimmed(&self.choices);
        let (tokens, ranked) = (chat.count_tokens(&self.question)?, chat.choose(&self.question, &choices)?);
        if !self.common.json {
            write!(out, "{}", choices[ranked[0].index])?;
        }
        let rows = ranked
            .iter()
            .map(|it| json!({"choice": choices[it.index], "score": it.score, "likelihood": it.likelihood}));
        Ok(json!({
            "answer": choices[ranked[0].index], "choices": rows.collect::<Vec<_>>(),
            "prompt_tokens": tokens.0, "visual_tokens": tokens.1, "first_token_s": null, "tokens_per_s": null,
        }))
    }
}
