use burn::config::Config;
use burn::module::Module;
use burn::tensor::activation::log_softmax;
use vlm_core::{
    Batch, Content, Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Position, Profile, Prompt,
    Result, Rng, Selection, Streams, Text, Visibility, indices,
};

use crate::heads::WordHead;
use crate::{BeamSearch, losses, requirements};

/// The settings of [`PrefixLanguage`] as SimVLM trains it: each text is split at random, unless it has a [`Prompt`].
#[derive(Config, Debug)]
pub struct PrefixLanguageConfig {
    /// The share of each target that is spread over all words.
    #[config(default = 0.0)]
    pub smoothing: f32,
}

/// The settings of [`PrefixLanguage`] for captioning and replying: only the start marker is given, or the sample's [`Prompt`].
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

    /// Continues each text of the batch from its last word. For a caption, give an empty text.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or the model fails, as it does past its text encoder's length.
    pub fn complete(&self, pass: &Pass, search: BeamSearch) -> Result<Vec<Vec<u32>>> {
        let (given, model) = (pass.batch().text(), pass.model());
        let starts: Vec<_> = (0..pass.batch().size()).map(|row| &given.row(row)[..given.words_end(row)]).collect();
        // Beyond its prompt, a captioner has only ever read forwards.
        let prompted = prompts(pass.batch());
        let prefix = |&row: &usize| if self.splits_at_random { starts[row].len() } else { prompted[row].unwrap_or(1) };
        search.run(&starts, |rows, texts| {
            let so_far = Text::new(texts)?.with_visibility(Visibility::Prefix(rows.iter().map(prefix).collect()))?;
            let (vision, tags) = (pass.vision()?.rows(rows), pass.tags()?.map(|tags| tags.rows(rows)));
            let fused = model.fuse(Streams { vision, text: model.encode_text(&so_far)?, tags })?;
            let last = so_far.tokens(fused.streams.text.values())?.select(Position::Last);
            let logits = self.head.forward(last.values().squeeze_dim(1), model.token_embeddings());
            Ok(log_softmax(logits, 1).into_data().iter().collect())
        })
    }
}

impl Objective for PrefixLanguage {
    fn takes(&self, content: Content) -> bool {
        content != Content::Pictures
    }

    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let (text, prompted) = (pass.batch().text(), prompts(pass.batch()));
        let prefix = |row: usize| match prompted[row] {
            None if self.splits_at_random => rng.usize(1..end(text, row).max(2)),
            given => given.unwrap_or(1),
        };
        self.loss_at(pass, &(0..pass.batch().size()).map(prefix).collect::<Vec<_>>())
    }
}

/// The length of each row's [`Prompt`], if it has one.
fn prompts(batch: &Batch) -> Vec<Option<usize>> {
    batch.optional_field::<Prompt>().map(|prompt| prompt.map(|it| it.0)).collect()
}

/// A text's length with its end marker, and without any padding that its encoder reads as tokens.
fn end(text: &Text, row: usize) -> usize {
    (text.words_end(row) + 1).min(text.row(row).len())
}
