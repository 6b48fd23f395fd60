//! A multimodal language model, which is told each task in words.

use std::path::Path;

use vlm_data::dataset::{Example, Words};

use super::{Given, Manner, Respondent, Subject};
use crate::assistant::{Chat, Generation};
use crate::eval::{TERSE, check_prompt};
use crate::{Assistant, Error, LoadOptions, Result};

pub(super) struct Prompted {
    assistant: Assistant,
    subject: Subject,
    prompt: String,
    manner: Manner,
    /// The last pictures' names and chat, since their questions usually come together.
    shown: Option<(Vec<String>, Chat)>,
}

impl Prompted {
    pub fn load(options: &LoadOptions, model: &Path, subject: Subject, manner: &Manner) -> Result<Self> {
        if manner.beams != 1 {
            return Err(Error::Argument("beam search is for composed models; leave out the beams".into()));
        }
        let prompt = manner.prompt.as_deref().unwrap_or(match subject {
            Subject::Answers | Subject::Classes => TERSE,
            Subject::Choices | Subject::Dialogue => "{}",
            Subject::Regions | Subject::Ratings | Subject::Frames => {
                return Err(Error::Argument(
                    "this task needs a model with a head for it; name one with `--model`".into(),
                ));
            }
            Subject::Captions => "Provide a one-sentence caption for the provided image.",
            Subject::TextRecognition => "What is written in the image? Reply with that text alone.",
            Subject::Translation => {
                let remedy =
                    r#"the model must be told the language; give a prompt such as "Translate into German: {}""#;
                manner.prompt.as_deref().ok_or_else(|| Error::Argument(remedy.into()))?
            }
        });
        check_prompt(subject.asks().then_some(prompt))?;
        let assistant = options.load_assistant(model)?;
        Ok(Self { assistant, subject, prompt: prompt.into(), manner: manner.clone(), shown: None })
    }

    fn reply(&mut self, example: &Example) -> Result<Given> {
        let pictures = || [example].into_iter().chain(&example.views);
        let names: Vec<_> = pictures().map(|it| it.name.clone()).collect();
        let (_, chat) = match self.shown.take().filter(|(shown, _)| *shown == names) {
            Some(shown) => self.shown.insert(shown),
            None => {
                let generation = Generation { max_tokens: self.manner.max_tokens, ..Generation::default() };
                let mut chat = self.assistant.chat().with_generation(generation).with_tiles(self.manner.tiles);
                let frames = self.manner.frames_after(None)?;
                pictures().try_for_each(|it| chat.show_example(it, frames))?;
                self.shown.insert((names, chat))
            }
        };
        let prompt = match &example.words {
            Some(Words::Question(question, _)) => self.prompt.replace("{}", question),
            _ => self.prompt.clone(),
        };
        let prompt = example.subtitles.iter().fold(prompt, |prompt, it| format!("{it}\n{prompt}"));
        if self.subject == Subject::Choices {
            if example.choices.is_empty() {
                return Err(Error::Argument(
                    "a choice among pictures needs a model with `multiple-choice`; name one".into(),
                ));
            }
            let mut ranked = chat.choose(&prompt, &example.choices)?;
            ranked.sort_by_key(|choice| choice.index);
            return Ok(Given::Scores(ranked.iter().map(|choice| choice.score).collect()));
        }
        let reply = chat.ask_aside(&prompt)?.text;
        // Such a model writes "Yes." for "yes", and the official scorers expect answers in the data's own form.
        let is_terse = matches!(self.subject, Subject::Answers | Subject::Classes);
        Ok(Given::Text(if is_terse { reply.trim_end_matches('.').to_lowercase() } else { reply }))
    }
}

impl Respondent for Prompted {
    fn respond(&mut self, examples: &[Example]) -> Result<Vec<vlm_data::Result<Given>>> {
        let reply = |example| match self.reply(example) {
            Err(Error::Data(unreadable)) => Ok(Err(unreadable)),
            reply => reply.map(Ok),
        };
        examples.iter().map(reply).collect()
    }
}
