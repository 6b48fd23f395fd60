use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, module};
use vlm_core::layers::{Transformer, TransformerConfig};
use vlm_core::{Error, Init, Position, Result, Text, TextEncoder, Tokens, Visibility};

/// The settings of a [`TextTransformer`].
#[derive(Config, Debug)]
pub struct TextTransformerConfig {
    /// The number of token ids.
    pub vocabulary: usize,
    /// The most tokens in a text.
    pub max_length: usize,
    /// The transformer over the tokens.
    pub transformer: TransformerConfig,
    /// Whether a token sees only itself and those before it.
    #[config(default = false)]
    pub causal: bool,
}

impl TextTransformerConfig {
    /// Creates the encoder.
    ///
    /// # Errors
    ///
    /// If a size is zero, or the transformer's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<TextTransformer> {
        Error::unless_positive(&[("vocabulary", self.vocabulary), ("max_length", self.max_length)])?;
        let width = self.transformer.block.width;
        Ok(TextTransformer {
            words: init.random([self.vocabulary, width], 0.02),
            positions: init.random([self.max_length, width], 0.02),
            transformer: self.transformer.init(init)?,
            causal: self.causal,
        })
    }
}

/// A transformer over word embeddings with learned positions.
#[derive(Module, Debug)]
pub struct TextTransformer {
    words: Param<Tensor<2>>,
    positions: Param<Tensor<2>>,
    transformer: Transformer,
    causal: bool,
}

impl TextTransformer {
    fn embed(&self, text: &Text) -> Result<Tokens> {
        let [batch, length] = text.ids().dims();
        let max_length = self.positions.lazy_shape()[0];
        if batch == 0 || !(1..=max_length).contains(&length) {
            return Err(Error::Shape(format!(
                "{batch} texts of {length} tokens do not fit the encoder, which takes texts of 1 to {max_length} tokens"
            )));
        }
        let x = module::embedding(self.words.val(), text.ids()) + self.positions.val().narrow(0, 0, length).unsqueeze();
        let visibility = if self.causal { Visibility::Causal } else { Visibility::Full };
        Tokens::new(x).with_padding(text.padding().cloned())?.with_visibility(visibility)
    }
}

impl TextEncoder for TextTransformer {
    fn width(&self) -> usize {
        self.transformer.width()
    }

    fn token_embeddings(&self) -> Tensor<2> {
        self.words.val()
    }

    fn encode(&self, text: &Text) -> Result<Tokens> {
        Ok(self.transformer.forward(self.embed(text)?, None))
    }

    fn encode_position(&self, text: &Text, position: Position) -> Result<Tokens> {
        Ok(self.transformer.forward_position(self.embed(text)?, None, position))
    }
}
