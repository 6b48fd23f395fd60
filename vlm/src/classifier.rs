use crate::{Embedder, Embedding, Error, Result};

/// The prompt that suits everyday photos.
pub const DEFAULT_PROMPT: &str = "a photo of a {}.";

/// Chooses among labels with no training, by comparing a picture with a text for each.
#[derive(Debug, Clone)]
pub struct Classifier {
    labels: Vec<String>,
    prompts: Vec<Embedding>,
    scale: f32,
}

/// A label, and how likely it is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction<'a> {
    /// The label as it was given.
    pub label: &'a str,
    /// Its probability, given that one of the labels is right.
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
        self.images()?;
        let scale = self.scale().ok_or(Error::MissingTower("texts"))?;
        let labels: Vec<String> = labels.into_iter().map(|label| label.as_ref().into()).collect();
        if labels.is_empty() || labels.iter().any(|label| label.trim().is_empty()) {
            return Err(Error::Argument("give at least one label, and no blank one".into()));
        }
        if !prompt.contains("{}") {
            return Err(Error::Argument(format!(
                "the prompt {prompt:?} has no place for the label; mark it with {{}}"
            )));
        }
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
        Ok(Classifier { labels, prompts, scale })
    }
}

impl Classifier {
    /// Every label, the likeliest first, for a picture that the same model embedded.
    pub fn rank(&self, image: &Embedding) -> Vec<Prediction<'_>> {
        let hits = image.rank(&self.prompts);
        let weight = |score: f32| (self.scale * (score - hits[0].score)).exp();
        let total: f32 = hits.iter().map(|hit| weight(hit.score)).sum();
        hits.iter().map(|hit| Prediction { label: &self.labels[hit.index], score: weight(hit.score) / total }).collect()
    }

    /// The likeliest label.
    pub fn classify(&self, image: &Embedding) -> Prediction<'_> {
        self.rank(image)[0]
    }
}
