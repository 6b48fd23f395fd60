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
    /// An id in place of the start marker, which tells shared layers that they are writing, as in BLIP.
    pub start_id: Option<u32>,
    /// Whether a prompt too is read forwards only, as in BLIP.
    #[config(default = false)]
    pub causal: bool,
    /// Whether the head's last map is the table of word embeddings.
    #[config(default = true)]
    pub tied: bool,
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
        let objective = CaptioningConfig::new().with_smoothing(self.smoothing).init(model, init)?;
        Ok(PrefixLanguage { splits_at_random: true, ..objective })
    }
}

impl ObjectiveConfig for CaptioningConfig {
    type Objective = PrefixLanguage;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<PrefixLanguage> {
        requirements::require_text_reads_vision(model)?;
        Error::check_range("smoothing", self.smoothing, 0.0..=1.0)?;
        Error::check_range("start_id", self.start_id.unwrap_or(0) as usize, 0..=model.vocabulary - 1)?;
        Ok(PrefixLanguage {
            head: WordHead::new(model, self.tied, init),
            config: self.clone(),
            splits_at_random: false,
        })
    }
}

/// PrefixLM: given the picture and the start of a text, predicts each later token from those before
/// it. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct PrefixLanguage {
    head: WordHead,
    #[module(skip)]
    config: CaptioningConfig,
    splits_at_random: bool,
}

impl PrefixLanguage {
    /// The loss when the first `prefixes[row]` tokens are given.
    ///
    /// # Errors
    ///
    /// If the prefixes do not fit the text, or the model fails.
    pub fn loss_at(&self, pass: &Pass, prefixes: &[usize]) -> Result<Loss> {
        let text = self.as_read(pass.batch().text().clone(), prefixes.into())?;
        let targets: Vec<_> = prefixes.iter().enumerate().map(|(row, &prefix)| prefix..end(&text, row)).collect();
        let predictors = Selection::from_fn(text.dims(), |row, at| targets[row].contains(&(at + 1)));
        let Some(states) = predictors.take(pass.fuse_text(&text)?.streams.text.values())? else {
            return Ok(Mean::empty(&pass.device()).into());
        };
        let labels = indices(predictors.iter().map(|(row, at)| text.row(row)[at + 1] as usize), &pass.device());
        Ok(losses::classification(
            self.head.forward(states, pass.model().token_embeddings()),
            labels,
            self.config.smoothing,
        ))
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
        let prefix = |&row: &usize| {
            if self.splits_at_random { starts[row].len() } else { prompted[row].unwrap_or(1).min(starts[row].len()) }
        };
        let (vision, head) = (pass.vision()?.remembering(), self.head.for_writing(model.token_embeddings()));
        search.run(&starts, |rows, texts| {
            let so_far = self.as_read(Text::new(texts)?, rows.iter().map(prefix).collect())?;
            let (vision, tags) = (vision.rows(rows), pass.tags()?.map(|tags| tags.rows(rows)));
            let fused = model.fuse(Streams { vision, text: model.encode_text(&so_far)?, tags })?;
            let last = so_far.tokens(fused.streams.text.values())?.select(Position::Last);
            let logits = head.forward(last.values().squeeze_dim(1), model.token_embeddings());
            Ok(log_softmax(logits, 1).into_data().iter().collect())
        })
    }

    fn as_read(&self, text: Text, prefixes: Vec<usize>) -> Result<Text> {
        let text = text.map_ids(|_, at, id| self.config.start_id.filter(|_| at == 0).unwrap_or(id));
        let text = text.with_visibility(Visibility::Prefix(prefixes))?;
        if self.config.causal { text.with_visibility(Visibility::Causal) } else { Ok(text) }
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
