use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use burn::tensor::Tensor;
use vlm_core::{Cache, Rng, Tokens};

use super::{Assistant, sampling};
use crate::engine::read_back;
use crate::{Error, Result};

/// How an answer is drawn. The default takes the likeliest token each time, for up to 256.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Generation {
    /// The most tokens in an answer.
    pub max_tokens: usize,
    /// Divides the logits before a token is drawn. With 0, the likeliest is taken.
    pub temperature: f32,
    /// Draws only among the likeliest tokens whose probabilities reach this sum.
    pub top_p: f32,
    /// Equal seeds give equal answers.
    pub seed: u64,
}

impl Default for Generation {
    fn default() -> Self {
        Self { max_tokens: 256, temperature: 0.0, top_p: 1.0, seed: 0 }
    }
}

impl Generation {
    pub(super) fn check(&self) -> vlm_core::Result<()> {
        vlm_core::Error::check_range("max_tokens", self.max_tokens, 1..=usize::MAX)?;
        vlm_core::Error::check_range("temperature", self.temperature, 0.0..=1e3)?;
        vlm_core::Error::check_range("top_p", self.top_p, 0.0..=1.0)
    }
}

/// What a model said.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The text, without space at its ends.
    pub text: String,
    /// Its tokens, without the one that ended it.
    pub ids: Vec<u32>,
    /// Why it ended.
    pub ending: Ending,
    /// The tokens of the whole dialogue before it.
    pub prompt_tokens: usize,
    /// How many of those stand for pictures.
    pub visual_tokens: usize,
    /// From prepared pictures and text to the first token.
    pub first_token: Duration,
    /// The rate of the tokens after the first; 0 if there was none.
    pub tokens_per_second: f64,
}

/// Why an [`Answer`] ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The model ended it.
    Complete,
    /// It reached [`max_tokens`](Generation::max_tokens), or the end of the model's context.
    Limit,
    /// The caller ended it.
    Cancelled,
}

/// One row of a batch, whose prompt has been read.
pub(super) struct Prompted {
    pub tokens: usize,
    pub visual_tokens: usize,
    pub generation: Generation,
}

impl Assistant {
    /// Answers each row, from the `states` of the prompts' last tokens, `[rows, width]`.
    pub(super) fn generate(
        &self,
        rows: &[Prompted],
        states: Tensor<2>,
        cache: &mut Cache,
        began: Instant,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Vec<Answer>> {
        let mut logits = self.logits(states)?;
        let (first_token, decoding) = (began.elapsed(), Instant::now());
        let blank = |&Prompted { tokens, visual_tokens, .. }| {
            let (text, ids, ending) = (String::new(), Vec::new(), Ending::Limit);
            Answer { text, ids, ending, prompt_tokens: tokens, visual_tokens, first_token, tokens_per_second: 0.0 }
        };
        let mut answers: Vec<Answer> = rows.iter().map(blank).collect();
        let tokenizer = self.processor.template.tokenizer();
        let mut open: Vec<_> = rows
            .iter()
            .enumerate()
            .map(|(index, row)| (index, Rng::with_seed(row.generation.seed), tokenizer.stream()))
            .collect();

        for step in 0.. {
            // A row that has ended goes on reading, and is not heard.
            let (mut next, mut still_open) = (vec![0; rows.len()], Vec::new());
            for (index, mut rng, mut decode) in open {
                let (Prompted { tokens, generation, .. }, answer) = (&rows[index], &mut answers[index]);
                next[index] = sampling::draw(
                    &logits[index * logits.len() / rows.len()..][..logits.len() / rows.len()],
                    generation,
                    &mut rng,
                );
                answer.tokens_per_second = f64::from(step) / decoding.elapsed().as_secs_f64().max(1e-9);
                if self.processor.stops.contains(&next[index]) {
                    answer.ending = Ending::Complete;
                    continue;
                }
                answer.ids.push(next[index]);
                let piece = decode(next[index]);
                let piece = if answer.text.is_empty() { piece.trim_start() } else { &piece };
                answer.text.push_str(piece);
                if !piece.is_empty() && on_text(piece).is_break() {
                    answer.ending = Ending::Cancelled;
                } else if answer.ids.len() < generation.max_tokens.min(self.context() - tokens) {
                    still_open.push((index, rng, decode));
                }
            }
            if still_open.is_empty() {
                break;
            }
            (open, logits) = (still_open, self.step(&next, cache)?);
        }
        for answer in &mut answers {
            // The limit may fall inside a character.
            answer.text = tokenizer.decode(&answer.ids)?.trim_end_matches(char::REPLACEMENT_CHARACTER).trim().into();
        }
        Ok(answers)
    }

    /// Reads one more token in each row, and gives the logits of the next, row after row.
    fn step(&self, ids: &[u32], cache: &mut Cache) -> Result<Vec<f32>> {
        let language = &self.model.language;
        finite(self.engine.run(|| {
            let states = language.forward(Tokens::new(language.embed(ids)?.unsqueeze_dim(1)), Some(cache))?;
            read_back(language.logits(states.values())).map_err(Error::Run)
        })?)
    }

    pub(super) fn logits(&self, states: Tensor<2>) -> Result<Vec<f32>> {
        finite(self.engine.run(|| read_back(self.model.language.logits(states))).map_err(Error::Run)?)
    }
}

fn finite(logits: Vec<f32>) -> Result<Vec<f32>> {
    if logits.iter().fold(true, |all, logit| all & logit.is_finite()) {
        return Ok(logits);
    }
    Err(Error::Run("it gives numbers that are not finite; run it in f32, or get a fresh copy of its weights".into()))
}
