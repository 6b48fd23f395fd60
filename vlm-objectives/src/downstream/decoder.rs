use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::activation::log_softmax;
use burn::tensor::{Tensor, module};
use vlm_core::layers::{Transformer, TransformerConfig};
use vlm_core::{
    Error, Init, Loss, Objective, ObjectiveConfig, PartConfig, Pass, Position, Profile, Reply, Result, Rng, Selection,
    Text, Tokens, Visibility, indices,
};

use crate::heads::WordHead;
use crate::{BeamSearch, losses, requirements};

/// The settings of a [`ReplyDecoder`].
#[derive(Config, Debug)]
pub struct ReplyDecoderConfig {
    /// The decoder's transformer. Each block is given cross-attention.
    pub transformer: TransformerConfig,
    /// The most tokens in a reply.
    #[config(default = 64)]
    pub max_length: usize,
    /// The id that the decoder is given first.
    #[config(default = 0)]
    pub start_id: u32,
    /// Whether its last map is its table of word embeddings.
    #[config(default = true)]
    pub tied: bool,
    /// The share of each target that is spread over all words.
    #[config(default = 0.0)]
    pub smoothing: f32,
}

impl PartConfig for ReplyDecoderConfig {
    const KIND: &'static str = "reply-decoder";

    fn template() -> Option<Self> {
        Some(Self::new(TransformerConfig::template()))
    }
}

impl ObjectiveConfig for ReplyDecoderConfig {
    type Objective = ReplyDecoder;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<ReplyDecoder> {
        requirements::require_text_reads_vision(model)?;
        self.transformer.check_depth(1)?;
        Error::check_sizes(&[("max_length", self.max_length)])?;
        Error::check_range("start_id", self.start_id as usize, 0..=model.vocabulary - 1)?;
        Error::check_range("smoothing", self.smoothing, 0.0..=1.0)?;
        let (mut transformer, width) = (self.transformer.clone(), self.transformer.block.width);
        transformer.block.memory_width = Some(model.fusion.outputs.text);
        Ok(ReplyDecoder {
            transformer: transformer.init(init)?,
            words: init.random([model.vocabulary, width], 0.02),
            positions: init.random([self.max_length, width], 0.02),
            head: WordHead::over(width, [model.vocabulary, width], self.tied, init),
            config: self.clone(),
        })
    }
}

/// A decoder of its own, which writes each sample's [`Reply`] from the fused text, as ALBEF and BLIP answer questions. Its metric is `accuracy`.
#[derive(Module, Debug)]
pub struct ReplyDecoder {
    words: Param<Tensor<2>>,
    positions: Param<Tensor<2>>,
    transformer: Transformer,
    head: WordHead,
    #[module(skip)]
    config: ReplyDecoderConfig,
}

impl ReplyDecoder {
    /// Each sample's reply, with its end marker if it came to one.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or the model fails.
    pub fn write(&self, pass: &Pass, mut search: BeamSearch) -> Result<Vec<Vec<u32>>> {
        let (questions, start) = (pass.fused()?.streams.text.remembering(), [self.config.start_id]);
        search.max_length = search.max_length.min(self.config.max_length);
        let head = self.head.for_writing(self.words.val());
        let replies = search.run(&vec![&start[..]; pass.batch().size()], |rows, texts| {
            let last =
                self.transformer.forward_position(self.embed(texts)?, Some(&questions.rows(rows)), Position::Last);
            Ok(log_softmax(head.forward(last.values().squeeze_dim(1), self.words.val()), 1)
                .into_data()
                .iter()
                .collect())
        })?;
        Ok(replies.into_iter().map(|ids| ids[1..].into()).collect())
    }

    fn embed(&self, texts: &[impl AsRef<[u32]>]) -> Result<Tokens> {
        let (text, words) = (Text::new(texts)?.with_visibility(Visibility::Causal)?, self.words.val());
        let (ids, positions) =
            (text.ids(words.dims()[0], &words.device())?, self.positions.val().narrow(0, 0, text.dims()[1]));
        text.tokens(module::embedding(words, ids) + positions.unsqueeze())
    }
}

impl Objective for ReplyDecoder {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let replies = pass.batch().optional_field::<Reply>().map(|it| it.map_or(&[][..], |it| &it.0));
        let replies: Vec<_> = replies.map(|ids| &ids[..ids.len().min(self.config.max_length)]).collect();
        let (labels, device) = (replies.concat(), pass.device());
        if labels.is_empty() {
            return Ok(super::unlabelled("accuracy", &device));
        }
        Text::new(&[&labels])?.check_ids(pass.model().profile().vocabulary)?;
        let shifted = replies.iter().map(|ids| [&[self.config.start_id], &ids[..ids.len().saturating_sub(1)]].concat());
        let states =
            self.transformer.forward(self.embed(&shifted.collect::<Vec<_>>())?, Some(&pass.fused()?.streams.text));
        let states = Selection::from_fn(states.positions(), |row, at| at < replies[row].len()).take(states.values())?;
        let logits = self.head.forward(states.expect("there is a label"), self.words.val());
        Ok(losses::classification(
            logits,
            indices(labels.into_iter().map(|id| id as usize), &device),
            self.config.smoothing,
        ))
    }
}
