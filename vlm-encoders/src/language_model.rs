use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig, Transformer, TransformerConfig};
use vlm_core::{Cache, Error, Init, Result, Tokens, Visibility, device_of, indices};

/// The settings of a [`LanguageModel`].
#[derive(Config, Debug)]
pub struct LanguageModelConfig {
    /// The number of token ids.
    pub vocabulary: usize,
    /// The most tokens that it was trained to read.
    pub context: usize,
    /// The transformer, whose blocks must have rotary positions; see [`TransformerConfig::decoder`].
    pub transformer: TransformerConfig,
}

impl LanguageModelConfig {
    /// Creates the model.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or the transformer's settings are invalid or give it no positions.
    pub fn init(&self, init: &mut Init) -> Result<LanguageModel> {
        Error::check_sizes(&[("vocabulary", self.vocabulary), ("context", self.context)])?;
        if self.transformer.block.rotary_base.is_none() {
            return Err(Error::Config {
                field: "rotary_base",
                problem: "must be set, since nothing else gives positions".into(),
            });
        }
        let transformer = self.transformer.init(init)?;
        Ok(LanguageModel {
            words: init.random([self.vocabulary, transformer.width()], 0.02),
            head: LinearConfig::new(transformer.width(), self.vocabulary).with_bias(false).init(init),
            transformer,
            context: self.context,
        })
    }
}

/// A causal language model, such as Llama or Qwen2. It reads vectors, so a picture's can stand among its words'.
#[derive(Module, Debug)]
pub struct LanguageModel {
    words: Param<Tensor<2>>,
    transformer: Transformer,
    head: Linear,
    context: usize,
}

impl LanguageModel {
    /// `[vocabulary, width]`.
    pub fn dims(&self) -> [usize; 2] {
        self.words.lazy_shape().dims()
    }

    /// The most tokens that it was trained to read.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The words' vectors, `[ids, width]`.
    ///
    /// # Errors
    ///
    /// If there is no id, or one that it lacks.
    pub fn embed(&self, ids: &[u32]) -> Result<Tensor<2>> {
        Error::check_range(
            "token id",
            ids.iter().max().map_or(-1, |&id| i64::from(id)),
            0..=self.dims()[0] as i64 - 1,
        )?;
        let (words, device) = (self.words.val(), device_of(&self.head).expect("the head has a weight"));
        let rows = words.clone().select(0, indices(ids.iter().map(|&id| id as usize), &words.device()));
        Ok(if rows.device() == device { rows } else { rows.to_device(&device) })
    }

    /// Each token's state, from itself and those before it: among `tokens`, and in `cache`, which then holds these too.
    ///
    /// # Errors
    ///
    /// If the tokens have another width, or do not fit in the cache.
    pub fn forward(&self, tokens: Tokens, cache: Option<&mut Cache>) -> Result<Tokens> {
        Error::check_range("width", tokens.dims()[2], self.dims()[1]..=self.dims()[1])?;
        match cache {
            Some(cache) => self.transformer.forward_cached(tokens, cache),
            None => Ok(self.transformer.forward(tokens.with_visibility(Visibility::Causal)?, None)),
        }
    }

    /// The states of the `count` last tokens of [`forward`](Self::forward) with a cache, `[batch, count, width]`.
    ///
    /// # Errors
    ///
    /// As [`forward`](Self::forward), and if there are fewer tokens.
    pub fn forward_last(&self, tokens: Tokens, count: usize, cache: &mut Cache) -> Result<Tensor<3>> {
        let [_, length] = tokens.positions();
        Error::check_range("count", count, 1..=length)?;
        Ok(self.forward(tokens, Some(cache))?.values().narrow(1, length - count, count))
    }

    /// States of shape `[…, width]` to the next token's logits, `[…, vocabulary]`.
    pub fn logits<const D: usize>(&self, states: Tensor<D>) -> Tensor<D> {
        self.head.forward(states)
    }
}
