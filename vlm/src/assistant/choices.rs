use vlm_data::text::Message;

use super::Chat;
use super::chat::Prompt;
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
        let mut priors = vec![0.0; choices.len()];
        if !self.sights.is_empty() {
            let mut blind = self.assistant.chat();
            blind.messages =
                self.messages.iter().map(|message| Message { pictures: Vec::new(), ..message.clone() }).collect();
            priors = blind.likelihoods(question, choices)?;
        }
        self.choose_against(question, choices, &priors)
    }

    /// As [`choose`](Self::choose), given the choices' [`likelihoods`](Self::likelihoods) with no picture.
    pub(crate) fn choose_against(
        &mut self,
        question: &str,
        choices: &[impl AsRef<str>],
        priors: &[f32],
    ) -> Result<Vec<Choice>> {
        let choice = |(index, likelihood)| Choice { index, likelihood, score: likelihood - priors[index] };
        let mut ranked: Vec<_> = self.likelihoods(question, choices)?.into_iter().enumerate().map(choice).collect();
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(ranked)
    }

    pub(crate) fn likelihoods(&mut self, question: &str, choices: &[impl AsRef<str>]) -> Result<Vec<f32>> {
        let choices: Vec<&str> = choices.iter().map(|choice| choice.as_ref().trim()).collect();
        if choices.is_empty() || choices.contains(&"") {
            return Err(Error::Argument("give at least one choice, and no blank one".into()));
        }
        let asked = self.prompt(question, "")?;
        let likelihood = |choice: &str| {
            let full_stop = if choice.ends_with(['.', '!', '?']) { "" } else { "." };
            self.likelihood(&asked, self.prompt(question, &format!("{choice}{full_stop}"))?)
        };
        choices.into_iter().map(likelihood).collect()
    }

    fn likelihood(&mut self, asked: &Prompt, mut answered: Prompt) -> Result<f32> {
        let shared = asked.shared_with(&answered).clamp(1, answered.pieces.len().max(2) - 1);
        let reply: Vec<u32> = answered.pieces[shared..].iter().filter_map(|piece| piece.word()).collect();
        answered.pieces.pop();
        let states = self.read(answered, reply.len())?;
        let logits = self.assistant.logits(states)?;
        let log_probability = |(logits, &id): (&[f32], &u32)| {
            let peak = logits.iter().copied().fold(f32::MIN, f32::max);
            let total: f32 = logits.iter().map(|logit| (logit - peak).exp()).sum();
            logits.get(id as usize).map_or(f32::MIN, |logit| logit - peak - total.ln())
        };
        Ok(logits.chunks(logits.len() / reply.len()).zip(&reply).map(log_probability).sum::<f32>() / reply.len() as f32)
    }
}
