use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use burn::tensor::Tensor;
use vlm_core::{Cache, Padding, Selection, Tokens};

use super::{Answer, Assistant, Chat};
use crate::{Error, Result};

impl Assistant {
    /// Asks each chat its question, all in one batch, which reads the weights once for all of them.
    /// Each answer is the one that [`Chat::ask`] would give.
    ///
    /// # Errors
    ///
    /// As [`Chat::ask`] for any of them, and if one is another model's. No dialogue has then changed.
    pub fn ask_all(&self, questions: &mut [(&mut Chat, &str)]) -> Result<Vec<Answer>> {
        if questions.iter().any(|(chat, _)| !Arc::ptr_eq(&chat.assistant.model, &self.model)) {
            return Err(Error::Argument("a batch's chats must all come from this assistant".into()));
        }
        let asked = &*questions;
        let prompts = asked.iter().map(|(chat, question)| chat.prompt(question, "")).collect::<Result<Vec<_>>>()?;
        let rows: Vec<_> = asked.iter().zip(&prompts).map(|((chat, _), prompt)| chat.prompted(prompt)).collect();
        let Some(longest) = rows.iter().map(|row| row.tokens).max() else { return Ok(Vec::new()) };

        let (began, mut cache) = (Instant::now(), Cache::new(longest + self.context()));
        let states = self.engine.run(|| {
            // Padding goes first, so that every row's answer starts at the same place.
            let padded = asked.iter().zip(&prompts).map(|((chat, _), prompt)| {
                let tokens = chat.embed(prompt, 0)?;
                let [length, width] = tokens.dims();
                Ok(Tensor::zeros([longest, width], &tokens.device())
                    .slice_assign([longest - length..longest, 0..width], tokens))
            });
            let tokens = Tokens::new(Tensor::stack(padded.collect::<vlm_core::Result<_>>()?, 0));
            let real = Selection::from_fn([rows.len(), longest], |row, at| at + rows[row].tokens >= longest);
            self.model.language.forward_last(tokens.with_padding(Padding::around(real))?, 1, &mut cache)
        })?;
        let answers = self.generate(&rows, states.squeeze_dim(1), &mut cache, began, |_| ControlFlow::Continue(()))?;
        questions.iter_mut().zip(&answers).for_each(|((chat, question), answer)| chat.record(question, &answer.text));
        Ok(answers)
    }
}
