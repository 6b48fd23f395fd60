use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::settings::UNSET;
use vlm_core::{
    Content, Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, Selection,
    Streams, Text, indices,
};

use crate::distillation::{Distillation, DistillationConfig};
use crate::heads::WordHead;
use crate::{losses, requirements, sampling};

/// The settings of [`MaskedLanguage`].
#[derive(Config, Debug)]
pub struct MaskedLanguageConfig {
    /// The id of the token that stands for a hidden word.
    pub mask_id: u32,
    /// The share of words to predict; at least one in each text.
    #[config(default = 0.15)]
    pub rate: f32,
    /// Of those, the share that becomes a random word, and not the mask.
    #[config(default = 0.1)]
    pub random_share: f32,
    /// Of those, the share that stays as it is.
    #[config(default = 0.1)]
    pub unchanged_share: f32,
    /// Whether the head's last map is the table of word embeddings.
    #[config(default = true)]
    pub tied: bool,
    /// The part of a teacher in the targets, if there is one. Its tokens are read by this same head.
    pub distillation: Option<DistillationConfig>,
}

impl PartConfig for MaskedLanguageConfig {
    const KIND: &'static str = "masked-language";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET as u32).with_distillation(Some(DistillationConfig::new().with_ramp_steps(UNSET))))
    }
}

impl ObjectiveConfig for MaskedLanguageConfig {
    type Objective = MaskedLanguage;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<MaskedLanguage> {
        requirements::require_text_reads_vision(model)?;
        Error::check_range("mask_id", self.mask_id as usize, 0..=model.vocabulary - 1)?;
        Error::check_range("rate", self.rate, 0.0..=1.0)?;
        Error::check_range("random_share", self.random_share, 0.0..=1.0)?;
        Error::check_range("unchanged_share", self.unchanged_share, 0.0..=1.0 + f32::EPSILON - self.random_share)?;
        let distillation = self.distillation.map(|config| config.init(init)).transpose()?;
        Ok(MaskedLanguage { head: WordHead::new(model, self.tied, init), distillation, config: self.clone() })
    }
}

/// MLM: predicts hidden words, and hidden tags, from the rest and the picture. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct MaskedLanguage {
    head: WordHead,
    distillation: Option<Distillation>,
    #[module(skip)]
    config: MaskedLanguageConfig,
}

/// A text as it was, as the model sees it, and where it must be restored.
struct Corrupted<'a> {
    original: &'a Text,
    corrupted: Text,
    chosen: Selection,
}

impl MaskedLanguage {
    /// The loss when exactly the `hidden` words are masked.
    ///
    /// # Errors
    ///
    /// If `hidden` does not fit the text, or the model fails.
    pub fn loss_at(&self, pass: &Pass, hidden: &Selection) -> Result<Loss> {
        self.score(pass, self.masked(pass, hidden)?, None)
    }

    /// Masks the `hidden` words, and scores every word for each: `[hidden, vocabulary]`, or `None` if none is hidden.
    ///
    /// # Errors
    ///
    /// As [`loss_at`](Self::loss_at).
    pub fn logits(&self, pass: &Pass, hidden: &Selection) -> Result<Option<Tensor<2>>> {
        let states = hidden.take(pass.fuse_text(&self.masked(pass, hidden)?.corrupted)?.streams.text.values())?;
        Ok(states.map(|states| self.head.forward(states, pass.model().token_embeddings())))
    }

    fn masked<'a>(&self, pass: &Pass<'a>, hidden: &Selection) -> Result<Corrupted<'a>> {
        let original = pass.batch().text();
        let chosen = hidden.within(original.real())?;
        let corrupted =
            original.clone().map_ids(|row, at, id| if chosen.contains(row, at) { self.config.mask_id } else { id });
        Ok(Corrupted { original, corrupted, chosen })
    }

    fn corrupt<'a>(&self, original: &'a Text, vocabulary: usize, rng: &mut Rng) -> Corrupted<'a> {
        let MaskedLanguageConfig { mask_id, rate, random_share, unchanged_share, .. } = self.config;
        let chosen = sampling::some_of(original.words(), rate, rng);
        let corrupted = original.clone().map_ids(|row, at, id| match chosen.contains(row, at).then(|| rng.f32()) {
            Some(draw) if draw < random_share => rng.u32(..vocabulary as u32),
            Some(draw) if draw >= random_share + unchanged_share => mask_id,
            _ => id,
        });
        Corrupted { original, corrupted, chosen }
    }

    fn score(&self, pass: &Pass, words: Corrupted, tags: Option<Corrupted>) -> Result<Loss> {
        let mut labels = Vec::new();
        for text in [&words].into_iter().chain(&tags) {
            // A masked id never reaches the encoder, which would refuse one that it lacks.
            text.original.check_ids(pass.model().profile().vocabulary)?;
            labels.extend(text.chosen.iter().map(|(row, at)| text.original.row(row)[at] as usize));
        }
        if labels.is_empty() {
            return Ok(Mean::empty(&pass.device()).into());
        }
        let (logits, labels) = (self.restore(pass, &words, tags.as_ref())?, indices(labels, &pass.device()));
        let mut loss = losses::classification(logits.clone(), labels.clone(), 0.0);
        if let Some(distillation) = &self.distillation {
            let teacher = self.restore(pass.teacher(), &words, tags.as_ref())?;
            loss.mean = Mean::of(distillation.mix(losses::cross_entropy(logits.clone(), labels, 0.0), logits, teacher));
        }
        Ok(loss)
    }

    /// The logits at the chosen words and then the chosen tags, of which there is at least one.
    fn restore(&self, pass: &Pass, words: &Corrupted, tags: Option<&Corrupted>) -> Result<Tensor<2>> {
        let model = pass.model();
        let Streams { text, tags: fused_tags, .. } = model
            .fuse(Streams {
                vision: pass.vision()?,
                text: model.encode_text(&words.corrupted)?,
                tags: tags.map_or_else(|| pass.tags(), |tags| model.encode_text(&tags.corrupted).map(Some))?,
            })?
            .streams;
        let mut states = Vec::new();
        for (text, tokens) in [(words, text)].into_iter().chain(tags.zip(fused_tags)) {
            states.extend(text.chosen.take(tokens.values())?);
        }
        Ok(self.head.forward(Tensor::cat(states, 0), model.token_embeddings()))
    }
}

impl Objective for MaskedLanguage {
    fn takes(&self, content: Content) -> bool {
        content != Content::Pictures
    }

    fn teacher_momentum(&self) -> Option<f32> {
        self.config.distillation.map(|config| config.momentum)
    }

    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss> {
        let vocabulary = pass.model().profile().vocabulary;
        let words = self.corrupt(pass.batch().text(), vocabulary, rng);
        self.score(pass, words, pass.tag_ids().map(|tags| self.corrupt(tags, vocabulary, rng)))
    }
}
