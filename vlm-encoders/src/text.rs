use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, module};
use vlm_core::layers::{Transformer, TransformerConfig};
use vlm_core::settings::UNSET;
use vlm_core::{Error, Init, PartConfig, Position, Result, Spec, Text, TextEncoder, Tokens, Visibility};

/// The settings of a [`TextTransformer`].
#[derive(Config, Debug)]
pub struct TextTransformerConfig {
    /// The number of token ids.
    pub vocabulary: usize,
    /// The most tokens in a text.
    pub max_length: usize,
    /// The transformer over the tokens.
    pub transformer: TransformerConfig,
    /// The number of segments, BERT's token types, if they have embeddings.
    pub segments: Option<usize>,
    /// Whether a token sees only itself and those before it.
    #[config(default = false)]
    pub causal: bool,
}

impl PartConfig for TextTransformerConfig {
    const KIND: &'static str = "transformer";

    fn template() -> Option<Self> {
        Some(Self::new(UNSET, UNSET, TransformerConfig::template()))
    }
}

impl TextTransformerConfig {
    /// Creates the encoder.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or the transformer's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<TextTransformer> {
        let segments = ("segments", self.segments.unwrap_or(1));
        Error::check_sizes(&[("vocabulary", self.vocabulary), ("max_length", self.max_length), segments])?;
        let width = self.transformer.block.width;
        Ok(TextTransformer {
            words: init.random([self.vocabulary, width], 0.02),
            positions: init.random([self.max_length, width], 0.02),
            segments: self.segments.map(|segments| init.random([segments, width], 0.02)),
            transformer: self.transformer.init(init)?,
            config: self.clone(),
        })
    }
}

/// A transformer over the sum of word, position and segment embeddings: BERT, or CLIP's text encoder.
#[derive(Module, Debug)]
pub struct TextTransformer {
    words: Param<Tensor<2>>,
    positions: Param<Tensor<2>>,
    segments: Option<Param<Tensor<2>>>,
    transformer: Transformer,
    #[module(skip)]
    config: TextTransformerConfig,
}

impl TextTransformer {
    /// The name of the word table's field. A mapper may put that table on another device than the rest.
    pub const WORDS: &str = "words";

    /// The most tokens in a text.
    pub fn max_length(&self) -> usize {
        self.config.max_length
    }

    /// This encoder cut to `depth` blocks, and the blocks above, with which a fusion can continue it.
    ///
    /// # Errors
    ///
    /// If it has fewer blocks.
    pub fn split(self, depth: usize) -> Result<(Self, Transformer)> {
        let (lower, upper) = self.transformer.split(depth)?;
        let config = TextTransformerConfig { transformer: lower.config().clone(), ..self.config };
        Ok((Self { transformer: lower, config, ..self }, upper))
    }

    fn beside_the_rest<const D: usize>(&self, words: Tensor<D>) -> Tensor<D> {
        let device = self.positions.lazy_device();
        if words.device() == device { words } else { words.to_device(&device) }
    }

    fn embed(&self, text: &Text) -> Result<Tokens> {
        let ([_, length], max_length) = (text.dims(), self.config.max_length);
        if length > max_length {
            return Err(Error::Shape(format!("a text has {length} tokens, and the most is {max_length}; shorten it")));
        }
        let (words, positions) = (self.words.val(), self.positions.val().narrow(0, 0, length));
        let (device, ids) = (positions.device(), text.ids(self.config.vocabulary, &words.device())?);
        let mut x = self.beside_the_rest(module::embedding(words, ids)) + positions.unsqueeze();
        if let Some(table) = self.segments.as_ref().map(Param::val) {
            x = x + match text.segments(table.dims()[0], &device)? {
                Some(segments) => module::embedding(table, segments),
                None => table.narrow(0, 0, 1).unsqueeze(),
            };
        }
        let tokens = text.tokens(x)?;
        if self.config.causal { tokens.with_visibility(Visibility::Causal) } else { Ok(tokens) }
    }
}

impl TextEncoder for TextTransformer {
    fn width(&self) -> usize {
        self.transformer.width()
    }

    fn table_dims(&self) -> [usize; 2] {
        self.words.lazy_shape().dims()
    }

    fn token_embeddings(&self) -> Tensor<2> {
        self.beside_the_rest(self.words.val())
    }

    fn encode(&self, text: &Text) -> Result<Tokens> {
        // Being causal is this encoder's own affair; what follows obeys the text's visibility.
        text.tokens(self.transformer.forward(self.embed(text)?, None).values())
    }

    fn encode_position(&self, text: &Text, position: Position) -> Result<Tokens> {
        Ok(self.transformer.forward_position(self.embed(text)?, None, position))
    }

    fn spec(&self) -> Option<Spec> {
        Spec::of(&self.config)
    }
}
