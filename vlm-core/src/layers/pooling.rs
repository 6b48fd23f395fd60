use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Bool, Tensor, TensorData};

use super::{Attention, BlockConfig, FeedForward, Residual};
use crate::{Init, Position, Result, Tokens};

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
    /// Creates the module.
    ///
    /// # Errors
    ///
    /// If attention's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<Pooling> {
        let (position, probe) = match self {
            Self::ClassToken => (Some(Position::First), None),
            Self::EndToken => (Some(Position::Last), None),
            Self::Mean => (None, None),
            Self::Attention(config) => (None, Some(Probe::new(config, init)?)),
        };
        Ok(Pooling { position, probe })
    }
}

/// Reduces each sequence to one vector. See [`PoolingConfig`].
#[derive(Module, Debug)]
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
            (Some(position), _) => tokens.select(position).values(),
            (None, Some(probe)) => probe.forward(tokens),
            (None, None) => mean(tokens),
        }
    }
}

fn mean(tokens: &Tokens) -> Tensor<3> {
    let values = tokens.values();
    let Some(padding) = &tokens.mask().padding else {
        return values.mean_dim(1);
    };
    let [batch, length] = padding.dims();
    let keep =
        Tensor::<3, Bool>::from_data(TensorData::new(padding.keep().to_vec(), [batch, length, 1]), &values.device());
    let count = keep.clone().float().sum_dim(1).clamp_min(1.0);
    values.mask_fill(keep.bool_not().expand(tokens.dims()), 0.0).sum_dim(1) / count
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
            attention: Attention::new(config.width, config.width, config.heads, init)?,
            feed_forward: config.feed_forward(init)?,
        })
    }

    fn forward(&self, tokens: &Tokens) -> Tensor<3> {
        let [batch, _, width] = tokens.dims();
        let query = self.query.val().reshape([1, 1, width]).expand([batch, 1, width]);
        let x = self.attention.forward(query, tokens.values(), &tokens.mask().padding_only(), None);
        self.feed_forward.forward(x, |feed_forward, x, skip| feed_forward.forward(x, Some(skip)))
    }
}
