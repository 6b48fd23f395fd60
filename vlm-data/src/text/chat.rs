use std::path::Path;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use serde_json::json;

use super::{MAX_TEXT_BYTES, Tokenizer};
use crate::{Error, Result};

/// Far more steps than any real template takes for a full context.
const FUEL: u64 = 10_000_000;

/// One turn of a dialogue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// Whether the model said it.
    pub is_answer: bool,
    /// For each picture, which comes before the text, what it is written as: a text with a placeholder for each run of its tokens.
    pub pictures: Vec<String>,
    /// What was said. It is never read as control tokens.
    pub text: String,
}

/// A part of a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    /// A token.
    Word(u32),
    /// The pictures' placeholder of this number, counted from the start.
    Visual(usize),
}

impl Piece {
    /// Its id, if it is a token.
    pub fn word(self) -> Option<u32> {
        if let Self::Word(id) = self { Some(id) } else { None }
    }
}

/// A checkpoint's own way to write a dialogue as a prompt.
#[derive(Debug)]
pub struct ChatTemplate {
    environment: Environment<'static>,
    tokenizer: Tokenizer,
    /// The texts of the control tokens.
    controls: Vec<String>,
    placeholder: (String, u32),
    markers: [String; 2],
    pictures_lead: bool,
}

impl ChatTemplate {
    /// Compiles the Jinja `source`, which was read from `origin`. `placeholder` is the id that stands for a picture, and
    /// `markers` are the texts of the start and end tokens.
    ///
    /// # Errors
    ///
    /// If the template is malformed, or the placeholder is not one of the tokenizer's added tokens.
    pub fn new(
        source: String,
        origin: &Path,
        tokenizer: Tokenizer,
        placeholder: u32,
        markers: [String; 2],
    ) -> Result<Self> {
        let invalid =
            |problem: String| Error::content(origin, format!("{problem}; get a fresh copy of the model's files"));
        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().expect("it is the usual syntax"),
        );
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        // transformers' own tag marks the answers for training, and writes nothing itself.
        let source = source.replace("{% generation %}", "{% if true %}").replace("{% endgeneration %}", "{% endif %}");
        // Jinja reads any line ending as a newline.
        environment
            .add_template_owned("chat", source.replace("\r\n", "\n"))
            .map_err(|cause| invalid(format!("the chat template is malformed ({cause})")))?;

        let added = tokenizer.added_tokens();
        let text = added.iter().find(|token| token.0 == placeholder).map(|token| token.1.clone());
        let text = text.ok_or_else(|| invalid(format!("the tokenizer has no token {placeholder} for pictures")))?;
        let controls =
            added.into_iter().filter(|(id, _, is_special)| *is_special || *id == placeholder).map(|token| token.1);
        Ok(Self {
            environment,
            controls: controls.collect(),
            tokenizer,
            placeholder: (text, placeholder),
            markers,
            pictures_lead: false,
        })
    }

    /// Whether all pictures come first, even before the start marker. The template is then not told of them.
    #[must_use]
    pub fn with_leading_pictures(self, pictures_lead: bool) -> Self {
        Self { pictures_lead, ..self }
    }

    /// The tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The text that stands for a run of a picture's tokens.
    pub fn placeholder(&self) -> &str {
        &self.placeholder.0
    }

    /// The dialogue, up to where the model answers the last message, and then the `opening` of that answer.
    ///
    /// Tokens merge across the seams of template and text, so the prompt is tokenized whole. A control token that a
    /// user spelled out is first broken, by a placeholder for its first letter, which is tokenized apart.
    ///
    /// # Errors
    ///
    /// If a text is over [`MAX_TEXT_BYTES`], or the template refuses the dialogue or leaves out a picture.
    pub fn prompt(&self, messages: &[Message], opening: &str) -> Result<Vec<Piece>> {
        if messages.iter().any(|message| message.text.len() > MAX_TEXT_BYTES) {
            return Err(Error::Input(format!(
                "a message is over the limit of {} MiB; shorten it",
                MAX_TEXT_BYTES >> 20
            )));
        }
        let (mut placeholders, mut visuals, mut turns) = (Placeholders::default(), 0.., Vec::new());
        let mut pieces = Vec::new();
        for Message { is_answer, pictures, text } in messages {
            let mut content = Vec::new();
            for picture in pictures {
                let runs = picture.matches(self.placeholder()).zip(&mut visuals).map(|(_, at)| Piece::Visual(at));
                if self.pictures_lead {
                    pieces.extend(runs);
                } else {
                    placeholders.writings.push(picture);
                    placeholders.meanings.extend(runs.map(|run| vec![run]));
                    content.push(json!({"type": "image"}));
                }
            }
            content.push(json!({"type": "text", "text": self.escape(text, &mut placeholders)?}));
            turns.push(json!({"role": if *is_answer { "assistant" } else { "user" }, "content": content}));
        }

        let [bos_token, eos_token] = &self.markers;
        let variables = context! { messages => minijinja::value::Serde(turns), add_generation_prompt => true, bos_token, eos_token };
        let rendered = self.environment.get_template("chat").and_then(|template| template.render(variables));
        let mut rendered = rendered
            .map_err(|cause| Error::Input(format!("the model's chat template refuses the dialogue: {cause}")))?;
        if !opening.is_empty() && !rendered.ends_with(char::is_whitespace) {
            rendered.push(' ');
        }
        rendered += &self.escape(opening, &mut placeholders)?;
        let Placeholders { writings, meanings } = placeholders;
        let misplaced =
            || Error::Input("the model's chat template does not write each picture once; use its own template".into());
        if rendered.matches(self.placeholder()).count() != writings.len() {
            return Err(misplaced());
        }
        let parts = rendered.split(self.placeholder()).zip(writings.into_iter().chain([""]));
        let text: String = parts.flat_map(<[&str; 2]>::from).collect();

        let ids = self.tokenizer.encode_prompt(&text, bos_token.is_empty() || !text.starts_with(bos_token))?;
        let mut meanings = meanings.into_iter();
        for id in ids {
            if id == self.placeholder.1 {
                pieces.extend(meanings.next().ok_or_else(misplaced)?)
            } else {
                pieces.push(Piece::Word(id))
            }
        }
        Ok(pieces)
    }

    fn escape<'a>(&'a self, text: &str, placeholders: &mut Placeholders<'a>) -> Result<String> {
        let mut safe = String::new();
        for (at, letter) in text.char_indices() {
            if self.controls.iter().any(|control| text[at..].starts_with(control)) {
                // At the start of a text, some tokenizers would put a space before it.
                let ids = self.tokenizer.encode_prompt(&format!("{}{letter}", self.placeholder()), false)?;
                safe.push_str(self.placeholder());
                placeholders.writings.push(self.placeholder());
                placeholders.meanings.push(
                    ids.into_iter().skip_while(|&id| id != self.placeholder.1).skip(1).map(Piece::Word).collect(),
                );
            } else {
                safe.push(letter);
            }
        }
        Ok(safe)
    }
}

#[derive(Default)]
struct Placeholders<'a> {
    /// What each one that the template writes is replaced by.
    writings: Vec<&'a str>,
    /// What each one in those replacements stands for.
    meanings: Vec<Vec<Piece>>,
}
