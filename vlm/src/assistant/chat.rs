use std::ops::ControlFlow;
use std::time::Instant;

use burn::tensor::Tensor;
use vlm_core::{Cache, Text, Tokens};
use vlm_data::dataset::Example;
use vlm_data::text::{Message, Piece};

use super::generation::Prompted;
use super::sight::Sight;
use super::{Answer, Assistant, Generation};
use crate::{Error, ImageSource, Result};

/// A dialogue. What has been read stays in its cache, so a further question costs only its own tokens.
#[derive(Debug)]
pub struct Chat {
    pub(super) assistant: Assistant,
    generation: Generation,
    may_split: bool,
    pub(super) messages: Vec<Message>,
    /// How the pictures that go with the next question are written.
    pub(super) shown: Vec<String>,
    pub(super) sights: Vec<Sight>,
    cache: Cache,
    /// What the cache holds.
    read: Prompt,
}

/// What the model is given.
#[derive(Debug, Clone, Default)]
pub(super) struct Prompt {
    pub pieces: Vec<Piece>,
    /// The last question, for a connector that reads it.
    question: Option<Text>,
}

impl Prompt {
    /// How many leading pieces give the same tokens in both.
    pub fn shared_with(&self, other: &Self) -> usize {
        let is_same = |(own, theirs): &(&Piece, &Piece)| {
            own == theirs && (own.word().is_some() || self.question == other.question)
        };
        self.pieces.iter().zip(&other.pieces).take_while(is_same).count()
    }
}

impl Assistant {
    /// Starts a dialogue.
    pub fn chat(&self) -> Chat {
        let (messages, shown, sights, read) = Default::default();
        let (assistant, cache) = (self.clone(), Cache::new(self.context()));
        Chat { assistant, generation: Generation::default(), may_split: true, messages, shown, sights, cache, read }
    }
}

impl Chat {
    /// How answers are drawn.
    #[must_use]
    pub fn with_generation(self, generation: Generation) -> Self {
        Self { generation, ..self }
    }

    /// Whether a model that can also look at a picture in tiles does so, as it does unless told. Without them it is
    /// many times faster, and misses fine detail.
    #[must_use]
    pub fn with_tiles(self, tiles: bool) -> Self {
        Self { may_split: tiles, ..self }
    }

    /// Adds a picture to the next question: a path, a file's bytes, or a decoded image.
    ///
    /// # Errors
    ///
    /// If the picture cannot be read.
    pub fn show<'a>(&mut self, picture: impl Into<ImageSource<'a>>) -> Result<&mut Self> {
        let (Assistant { processor, engine, .. }, picture) = (&self.assistant, picture.into());
        let tiles = engine.workers.run(|| processor.prepare(&picture, self.may_split))?;
        self.shown.push(processor.writing(tiles.grid));
        self.sights.extend(tiles.pixels.into_iter().map(Sight::from));
        Ok(self)
    }

    /// Adds what a data set's example shows, as training does.
    pub(crate) fn show_example(&mut self, example: &Example, frames: usize) -> Result<()> {
        let Assistant { processor, engine, .. } = &self.assistant;
        let (writing, sights) = engine.workers.run(|| processor.sights(example, frames, self.may_split))?;
        self.shown.push(writing);
        let sight =
            |frames: Vec<_>| Sight { views: frames.into_iter().map(Into::into).collect(), montage: Default::default() };
        self.sights.extend(sights.into_iter().map(sight));
        Ok(())
    }

    /// Asks about all that has been shown and said. The question is never read as control tokens.
    ///
    /// # Errors
    ///
    /// If the question is blank, a setting is out of range, or the dialogue does not fit in the model's context. It is then as it was.
    pub fn ask(&mut self, question: &str) -> Result<Answer> {
        self.stream(question, |_| ControlFlow::Continue(()))
    }

    /// As [`ask`](Self::ask), handing each new piece of the answer to `on_text`, which can end it.
    ///
    /// # Errors
    ///
    /// As [`ask`](Self::ask).
    pub fn stream(&mut self, question: &str, on_text: impl FnMut(&str) -> ControlFlow<()>) -> Result<Answer> {
        self.reply(question, on_text).inspect(|answer| self.record(question, &answer.text))
    }

    /// As [`ask`](Self::ask), but neither question nor answer joins the dialogue. Many questions about the same
    /// pictures then share the work on those, and do not sway each other.
    ///
    /// # Errors
    ///
    /// As [`ask`](Self::ask).
    pub fn ask_aside(&mut self, question: &str) -> Result<Answer> {
        self.reply(question, |_| ControlFlow::Continue(()))
    }

    fn reply(&mut self, question: &str, on_text: impl FnMut(&str) -> ControlFlow<()>) -> Result<Answer> {
        let (prompt, began) = (self.prompt(question, "")?, Instant::now());
        let (row, states) = (self.prompted(&prompt), self.read(prompt, 1)?);
        let generated = self.assistant.generate(&[row], states, &mut self.cache, began, on_text);
        // The cache has the answer's tokens too, but for the last. After a failure it may have any of them.
        let answer = generated.inspect_err(|_| self.read.pieces.clear())?.remove(0);
        let held = answer.ids.iter().take(self.cache.length() - answer.prompt_tokens);
        self.read.pieces.extend(held.map(|&id| Piece::Word(id)));
        Ok(answer)
    }

    /// How many tokens the dialogue would have with `question`, and how many of those stand for pictures.
    ///
    /// # Errors
    ///
    /// If the model's template refuses the dialogue.
    pub fn count_tokens(&self, question: &str) -> Result<(usize, usize)> {
        let Prompted { tokens, visual_tokens, .. } = self.prompted(&self.write(question, "")?);
        Ok((tokens, visual_tokens))
    }

    /// The logits of the first token of the answer to `question`, which does not join the dialogue.
    ///
    /// # Errors
    ///
    /// As [`ask`](Self::ask).
    pub fn logits(&mut self, question: &str) -> Result<Vec<f32>> {
        let states = self.read(self.prompt(question, "")?, 1)?;
        self.assistant.logits(states)
    }

    pub(super) fn record(&mut self, question: &str, answer: &str) {
        self.messages.push(Message {
            is_answer: false,
            pictures: std::mem::take(&mut self.shown),
            text: question.into(),
        });
        self.messages.push(Message { is_answer: true, pictures: Vec::new(), text: answer.into() });
    }

    /// The dialogue with `question` and the `opening` of its answer, if it leaves room for another token.
    pub(super) fn prompt(&self, question: &str, opening: &str) -> Result<Prompt> {
        self.generation.check()?;
        if question.trim().is_empty() {
            return Err(Error::Argument("the question is blank; write one".into()));
        }
        let prompt = self.write(question, opening)?;
        let (Prompted { tokens, visual_tokens, .. }, context) = (self.prompted(&prompt), self.assistant.context());
        if tokens >= context {
            return Err(Error::Context { tokens, visual_tokens, context });
        }
        Ok(prompt)
    }

    fn write(&self, question: &str, opening: &str) -> Result<Prompt> {
        let asked = Message { is_answer: false, pictures: self.shown.clone(), text: question.into() };
        let processor = &self.assistant.processor;
        let pieces = processor.template.prompt(&[&self.messages[..], &[asked]].concat(), opening)?;
        Ok(Prompt { pieces, question: processor.question(question)? })
    }

    pub(super) fn prompted(&self, Prompt { pieces, .. }: &Prompt) -> Prompted {
        let (tokens, words) =
            (self.length(pieces), pieces.iter().filter(|piece| matches!(piece, Piece::Word(_))).count());
        Prompted { tokens, visual_tokens: tokens - words, generation: self.generation }
    }

    /// In tokens.
    fn length(&self, pieces: &[Piece]) -> usize {
        let length = |piece: &Piece| match *piece {
            Piece::Word(_) => 1,
            Piece::Visual(sight) => self.sights[sight].length(&self.assistant.model),
        };
        pieces.iter().map(length).sum()
    }

    /// Brings the cache to hold `prompt`, and gives the states of the `last` tokens, `[last, width]`.
    pub(super) fn read(&mut self, prompt: Prompt, last: usize) -> Result<Tensor<2>> {
        let known = self.read.shared_with(&prompt).min(prompt.pieces.len() - last);
        self.read.pieces.truncate(known);
        self.cache.truncate(self.length(&self.read.pieces));
        let Assistant { model, engine, .. } = self.assistant.clone();
        let states = engine.run(|| {
            let tokens = Tokens::new(self.embed(&prompt, known)?.unsqueeze());
            model.language.forward_last(tokens, last, &mut self.cache)
        })?;
        self.read = prompt;
        Ok(states.squeeze_dim(0))
    }

    /// The pieces from `start` on, as `[tokens, width]`.
    pub(super) fn embed(&self, Prompt { pieces, question }: &Prompt, start: usize) -> vlm_core::Result<Tensor<2>> {
        let Assistant { model, engine, .. } = &self.assistant;
        let runs = pieces[start..].chunk_by(|a, b| a.word().is_some() && b.word().is_some()).map(|run| match run[0] {
            Piece::Word(_) => model.language.embed(&run.iter().filter_map(|piece| piece.word()).collect::<Vec<_>>()),
            Piece::Visual(sight) => self.sights[sight].tokens(model, question.as_ref(), &engine.device),
        });
        Ok(Tensor::cat(runs.collect::<vlm_core::Result<_>>()?, 0))
    }
}
