use burn::config::Config;
use burn::module::Module;
use vlm_core::{
    Content, Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Position, Profile, Result, Rng,
    Selection, Text, Visibility, indices,
};

use crate::heads::WordHead;
use crate::{losses, requirements};

/// The settings of [`PrefixLanguage`] as SimVLM trains it: each text is split at random.
#[derive(Config, Debug)]
pub struct PrefixLanguageConfig {
    /// The share of each target that is spread over all words.
    #[config(default = 0.0)]
    pub smoothing: f32,
}

/// The settings of [`PrefixLanguage`] for captioning: only the start marker is given.
#[derive(Config, Debug)]
pub struct CaptioningConfig {
    /// The share of each target that is spread over all words.
    #[config(default = 0.1)]
    pub smoothing: f32,
}

impl PartConfig for PrefixLanguageConfig {
    const KIND: &'static str = "prefix-language";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl PartConfig for CaptioningConfig {
    const KIND: &'static str = "captioning";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for PrefixLanguageConfig {
    type Objective = PrefixLanguage;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<PrefixLanguage> {
        requirements::require_text_reads_vision(model)?;
        Error::check_range("smoothing", self.smoothing, 0.0..=1.0)?;
        Ok(PrefixLanguage { head: WordHead::new(model, init), smoothing: self.smoothing, splits_at_random: true })
    }
}

impl ObjectiveConfig for CaptioningConfig {
    type Objective = PrefixLanguage;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<PrefixLanguage> {
        let objective = PrefixLanguageConfig::new().with_smoothing(self.smoothing).init(model, init)?;
        Ok(PrefixLanguage { splits_at_random: false, ..objective })
    }
}

/// PrefixLM: given the picture and the start of a text, predicts each later token from those before
/// it. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct PrefixLanguage {
    head: WordHead,
    smoothing: f32,
    splits_at_random: bool,
}

impl PrefixLanguage {
    /// The loss when the first `prefixes[row]` tokens are given.
    ///
    /// # Errors
    ///
    /// If the prefixes do not fit the text, or the model fails.
    pub fn loss_at(&self, pass: &Pass, prefixes: &[usize]) -> Result<Loss> {
        let text = pass.batch().text().clone().with_visibility(Visibility::Prefix(prefixes.into()))?;
        let targets: Vec<_> = prefixes.iter().enumerate().map(|(row, &prefix)| prefix..end(&text, row)).collect();
        let predictors = Selection::from_fn(text.dims(), |row, at| targets[row].contains(&(at + 1)));
        let Some(states) = predictors.take(pass.fuse_text(&text)?.streams.text.values())? else {
            return Ok(Mean::empty(&pass.device()).into());
        };
        let labels = indices(predictors.iter().map(|(row, at)| text.row(row)[at + 1] as usize), &pass.device());
        Ok(losses::classification(self.head.forward(states, pass.model().token_embeddings()), labels, self.smoothing))
    }

    /// Continues each text of the batch from its last word, with the likeliest tokens, up to `end_id` or
    /// `max_length` tokens in all. For a caption, give an empty text.
    ///
    /// # Errors
    ///
    /// If the model fails, as it does past its text encoder's length.
    pub fn complete(&self, pass: &Pass, end_id: u32, max_length: usize) -> Result<Vec<Vec<u32>>> {
        let given = pass.batch().text();
        let mut texts: Vec<Vec<u32>> =
            (0..pass.batch().size()).map(|row| given.row(row)[..given.words_end(row)].into()).collect();
        // A captioner has only ever read forwards.
        let prefixes: Vec<_> = texts.iter().map(|text| if self.splits_at_random { text.len() } else { 1 }).collect();
        let is_open = |text: &[u32]| text.len() < max_length && text[1..].last() != Some(&end_id);
        while texts.iter().any(|text| is_open(text)) {
            let so_far = Text::new(&texts)?.with_visibility(Visibility::Prefix(prefixes.clone()))?;
            let last = so_far.tokens(pass.fuse_text(&so_far)?.streams.text.values())?.select(Position::Last);
            let best = self.head.forward(last.values().squeeze_dim(1), pass.model().token_embeddings()).argmax(1);
            for (text, id) in texts.iter_mut().zip(best.into_data().iter::<u32>()).filter(|(text, _)| is_open(text)) {
                text.push(id);
            }
        }
        Ok(texts)
    }
}

impl Objective for PrefixLanguage {
    fn takes(&self, content: Content) -> bool {
        content != Content::Pictures
    }

    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let text = pass.batch().text();
        let prefix = |row| if self.splits_at_random { rng.usize(1..end(text, row).max(2)) } else { 1 };
        self.loss_at(pass, &(0..pass.batch().size()).map(prefix).collect::<Vec<_>>())
    }
}

/// A text's length with its end marker, and without any padding that its encoder reads as tokens.
fn end(text: &Text, row: usize) -> usize {
    (text.words_end(row) + 1).min(text.row(row).len())
}
