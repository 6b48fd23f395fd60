mod file;
mod spans;

use burn::tensor::activation;
pub use spans::Span;
use vlm_adapters::Adapter;

use crate::embedding::matrix;
use crate::{Embedder, Embedding, Error, Result};

/// The prompt that suits everyday photos.
pub const DEFAULT_PROMPT: &str = "a photo of a {}.";

/// Chooses among labels for a picture: by their texts alone, from [`Embedder::classifier`], or as
/// learned from a few pictures, from [`Embedder::adapt`].
#[derive(Debug, Clone)]
pub struct Classifier {
    pub(crate) labels: Vec<String>,
    pub(crate) adapter: Adapter,
    pub(crate) model: Embedder,
}

/// A label, and how likely it is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction<'a> {
    /// The label as it was given.
    pub label: &'a str,
    /// Its share of a softmax over the labels, which assumes that one of them is right.
    pub score: f32,
}

impl Embedder {
    /// A classifier over `labels`, each of which replaces `{}` in `prompt`. See [`DEFAULT_PROMPT`].
    ///
    /// # Errors
    ///
    /// If a tower is not loaded, the prompt has no `{}`, there is no label, one is blank, or the
    /// model cannot tell two apart.
    pub fn classifier(&self, labels: impl IntoIterator<Item = impl AsRef<str>>, prompt: &str) -> Result<Classifier> {
        let scale = self.require_both()?;
        let labels: Vec<String> = labels.into_iter().map(|label| label.as_ref().into()).collect();
        if labels.is_empty() || labels.iter().any(|label| label.trim().is_empty()) {
            return Err(Error::Argument("give at least one label, and no blank one".into()));
        }
        check_prompt(prompt)?;
        let prompts =
            self.embed_texts(labels.iter().map(|label| prompt.replace("{}", label))).collect::<Result<Vec<_>>>()?;
        for (index, prompt) in prompts.iter().enumerate() {
            if let Some(twin) = prompts[..index].iter().position(|earlier| earlier == prompt) {
                let (first, second) = (&labels[twin], &labels[index]);
                return Err(Error::Argument(format!(
                    "the model reads the labels {first:?} and {second:?} alike; reword one, or shorten the prompt"
                )));
            }
        }
        Ok(Classifier { labels, adapter: Adapter::cosine(matrix(&prompts), scale), model: self.clone() })
    }
}

impl Classifier {
    /// What it chooses among.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The model whose vectors it takes.
    pub fn model(&self) -> &Embedder {
        &self.model
    }

    /// Every label, the likeliest first, for a picture that its [`model`](Self::model) embedded.
    ///
    /// # Panics
    ///
    /// If the vector has another width, which means that it comes from another model.
    pub fn rank(&self, image: &Embedding) -> Vec<Prediction<'_>> {
        let logits = self.adapter.logits(matrix([image.to_raw()])).expect("the vector is from the classifier's model");
        let scores = activation::softmax(logits, 1).into_data();
        let mut ranked: Vec<_> =
            self.labels.iter().zip(scores.iter()).map(|(label, score)| Prediction { label, score }).collect();
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        ranked
    }

    /// The likeliest label.
    ///
    /// # Panics
    ///
    /// As [`rank`](Self::rank).
    pub fn classify(&self, image: &Embedding) -> Prediction<'_> {
        self.rank(image)[0]
    }
}

pub(crate) fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.contains("{}") {
        return Ok(());
    }
    Err(Error::Argument(format!("the prompt {prompt:?} has no place for the label; mark it with {{}}")))
}
