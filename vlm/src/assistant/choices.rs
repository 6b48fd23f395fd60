use vlm_data::text::Message;

use super::Chat;
use crate::{Error, Result};

/// One of the given answers, with how well it fits.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Choice {
    /// Its place among those that were given.
    pub index: usize,
    /// Its mean log-probability for each token, as a whole reply.
    pub likelihood: f32,
    /// That, less the same with no picture, so that an answer gains nothing from being a common phrase.
    pub score: f32,
}

impl Chat {
    /// Ranks given answers to `question` by their [`score`](Choice::score), the best first. The dialogue stays as it is.
    ///
    /// # Errors
    ///
    /// As [`ask`](Self::ask), and if there is no choice, or a blank one.
    pub fn choose(&mut self, question: &str, choices: &[impl AsRef<str>]) -> Result<Vec<Choice>> {
        let choices: Vec<&str> = choices.iter().map(|choice| choice.as_ref().trim()).collect();
        if choices.is_empty() || choices.contains(&"") {
            return Err(Error::Argument("give at least one choice, and no blank one".into()));
        }
        let mut blind = self.assistant.chat();
        blind.messages =
            self.messages.iter().map(|message| Message { pictures: Vec::new(), ..message.clone() }).collect();
        let mut ranked = Vec::new();
        for (index, choice) in choices.into_iter().enumerate() {
            let likelihood = self.likelihood(question, choice)?;
            let prior = if self.sights.is_empty() { 0.0 } else { blind.likelihood(question, choice)? };
            ranked.push(Choice { index, likelihood, score: likelihood - prior });
        }
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(ranked)
    }

    fn likelihood(&mut self, question: &str, choice: &str) -> Result<f32> {
        let full_stop = if choice.ends_with(['.', '!', '?']) { "" } else { "." };
        let (prompt, whole) = (self.prompt(question, "")?, self.prompt(question, &format!("{choice}{full_stop}"))?);
        let shared = prompt.iter().zip(&whole).take_while(|(a, b)| a == b).count().min(whole.len() - 1);
        let reply: Vec<u32> = whole[shared..].iter().filter_map(|piece| piece.word()).collect();
        let states = self.read(&whole[..whole.len() - 1], reply.len())?;
        let logits = self.assistant.logits(states)?;
        let log_probability = |(logits, &id): (&[f32], &u32)| {
            let peak = logits.iter().copied().fold(f32::MIN, f32::max);
            let total: f32 = logits.iter().map(|logit| (logit - peak).exp()).sum();
            logits.get(id as usize).map_or(f32::MIN, |logit| logit - peak - total.ln())
        };
        Ok(logits.chunks(logits.len() / reply.len()).zip(&reply).map(log_probability).sum::<f32>() / reply.len() as f32)
    }
}
