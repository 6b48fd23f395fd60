use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig, Pooling, PoolingConfig};
use vlm_core::{Error, Init, Result, Text, TextEncoder, Tokens, VisionEncoder, Visual};

/// How a [`Tower`] turns its encoder's tokens into one vector.
#[derive(Config, Debug)]
pub struct TowerConfig {
    /// Reduces the tokens to one.
    pub pooling: PoolingConfig,
    /// The width that the pooled token is projected to, if it is projected.
    pub projection: Option<usize>,
    /// Whether the projection has a bias.
    #[config(default = false)]
    pub projection_bias: bool,
}

impl TowerConfig {
    /// Creates a tower over a vision encoder.
    ///
    /// # Errors
    ///
    /// If the pooling or the projection does not fit the encoder.
    pub fn init_vision<V: VisionEncoder>(&self, encoder: V, init: &mut Init) -> Result<Tower<V>> {
        self.init(encoder.width(), encoder, init)
    }

    /// Creates a tower over a text encoder.
    ///
    /// # Errors
    ///
    /// If the pooling or the projection does not fit the encoder.
    pub fn init_text<T: TextEncoder>(&self, encoder: T, init: &mut Init) -> Result<Tower<T>> {
        self.init(encoder.width(), encoder, init)
    }

    fn init<E>(&self, token_width: usize, encoder: E, init: &mut Init) -> Result<Tower<E>> {
        let width = self.projection.unwrap_or(token_width);
        Error::unless_positive(&[("projection", width)])?;
        if let PoolingConfig::Attention(block) = &self.pooling
            && block.width != token_width
        {
            let problem = format!("has width {}, and must have the encoder's, {token_width}", block.width);
            return Err(Error::Config { field: "pooling", problem });
        }
        let projection = LinearConfig::new(token_width, width).with_bias(self.projection_bias);
        Ok(Tower {
            encoder,
            pooling: self.pooling.init(init)?,
            projection: self.projection.map(|_| projection.init(init)),
            width,
        })
    }
}

/// One side of a dual encoder: an encoder, pooling, and an optional projection.
#[derive(Module, Debug)]
pub struct Tower<E> {
    encoder: E,
    pooling: Pooling,
    projection: Option<Linear>,
    width: usize,
}

impl<E> Tower<E> {
    /// The encoder, which gives every token.
    pub fn encoder(&self) -> &E {
        &self.encoder
    }

    /// The vectors' width.
    pub fn width(&self) -> usize {
        self.width
    }

    fn reduce(&self, tokens: &Tokens) -> Tensor<2> {
        let pooled = self.pooling.forward(tokens);
        self.projection.iter().fold(pooled, |x, projection| projection.forward(x)).squeeze_dim(1)
    }
}

impl<V: VisionEncoder> Tower<V> {
    /// One vector for each picture, `[batch, width]`, not yet of unit length.
    ///
    /// # Errors
    ///
    /// If the encoder does not take the input.
    pub fn embed_visual(&self, input: &Visual) -> Result<Tensor<2>> {
        Ok(self.reduce(&match self.pooling.position() {
            Some(position) => self.encoder.encode_position(input, position)?,
            None => self.encoder.encode(input)?,
        }))
    }
}

impl<T: TextEncoder> Tower<T> {
    /// One vector for each text, `[batch, width]`, not yet of unit length.
    ///
    /// # Errors
    ///
    /// If the encoder does not take the texts.
    pub fn embed_text(&self, text: &Text) -> Result<Tensor<2>> {
        Ok(self.reduce(&match self.pooling.position() {
            Some(position) => self.encoder.encode_position(text, position)?,
            None => self.encoder.encode(text)?,
        }))
    }
}
