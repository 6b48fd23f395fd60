use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use super::{Attention, BlockConfig, FeedForward, Residual};
use crate::{Error, Init, Mask, Position, Result, Tokens};

/// The ways to reduce a sequence to one vector.
#[derive(Config, Debug)]
pub enum PoolingConfig {
    /// The first real token.
    ClassToken,
    /// The last real token. It is found from the padding, so no id is mistaken for the marker.
    EndToken,
    /// The mean of the real tokens.
    Mean,
    /// A learned query attends to the real tokens, and a feed-forward network follows.
    Attention(BlockConfig),
}

impl PoolingConfig {
    /// Creates the module, for tokens of `width`.
    ///
    /// # Errors
    ///
    /// If attention's settings are invalid, or are for another width.
    pub fn init(&self, width: usize, init: &mut Init) -> Result<Pooling> {
        let (position, probe) = match self {
            Self::ClassToken => (Some(Position::First), None),
            Self::EndToken => (Some(Position::Last), None),
            Self::Mean => (None, None),
            Self::Attention(config) if config.width != width => {
                let problem = format!("has width {}, and must have the encoder's, {width}", config.width);
                return Err(Error::Config { field: "pooling", problem });
            }
            Self::Attention(config) => (None, Some(Probe::new(config, init)?)),
        };
        Ok(Pooling { position, probe })
    }
}

/// Reduces each sequence to one vector. See [`PoolingConfig`]; the default is the mean.
#[derive(Module, Debug, Default)]
pub struct Pooling {
    #[module(skip)]
    position: Option<Position>,
    probe: Option<Probe>,
}

impl Pooling {
    /// The only token that is read, if there is just one. An encoder may then skip the others.
    pub fn position(&self) -> Option<Position> {
        self.position
    }

    /// `[batch, length, width]` to `[batch, 1, width]`.
    pub fn forward(&self, tokens: &Tokens) -> Tensor<3> {
        match (self.position, &self.probe) {
            // A row of regions may have no real token, and must not then depend on its padding.
            (Some(position), _) => tokens.select(position).mean().unsqueeze_dim(1),
            (None, Some(probe)) => probe.forward(tokens),
            (None, None) => tokens.mean().unsqueeze_dim(1),
        }
    }
}

#[derive(Module, Debug)]
struct Probe {
    query: Param<Tensor<1>>,
    attention: Attention,
    feed_forward: Residual<FeedForward>,
}

impl Probe {
    fn new(config: &BlockConfig, init: &mut Init) -> Result<Self> {
        Ok(Self {
            query: init.random([config.width], 0.02),
            attention: Attention::new(config, config.width, init)?,
            feed_forward: config.feed_forward(init)?,
        })
    }

    fn forward(&self, tokens: &Tokens) -> Tensor<3> {
        let [batch, _, width] = tokens.dims();
        let query = self.query.val().reshape([1, 1, width]).expand([batch, 1, width]);
        let x = self.attention.forward([query, tokens.values(), tokens.values()], &Mask::showing(tokens.real()), None);
        self.feed_forward.transform(x)
    }
}
