use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;

use super::{Attention, FeedForward, Norm, NormPlacement, Residual};
use crate::ops::Activation;
use crate::tokens::take;
use crate::{Error, Init, Mask, Result, Tokens};

/// The settings of a [`Block`].
#[derive(Config, Debug)]
pub struct BlockConfig {
    /// The tokens' width.
    pub width: usize,
    /// Attention heads; they must divide the width.
    pub heads: usize,
    /// The feed-forward network's inner width.
    pub hidden_width: usize,
    /// The feed-forward network's activation.
    #[config(default = "Activation::Gelu")]
    pub activation: Activation,
    /// Whether norms come before their sublayers or after them.
    #[config(default = "NormPlacement::Pre")]
    pub norm_placement: NormPlacement,
    /// Added to the variance in each norm.
    #[config(default = 1e-5)]
    pub norm_epsilon: f64,
    /// The width of a second sequence to attend to. With it, the block has cross-attention.
    pub memory_width: Option<usize>,
}

impl BlockConfig {
    /// Creates the block.
    ///
    /// # Errors
    ///
    /// If a size is zero, the heads do not divide the width, or the epsilon is negative.
    pub fn init(&self, init: &mut Init) -> Result<Block> {
        if !(0.0..=1.0).contains(&self.norm_epsilon) {
            return Err(Error::Config { field: "norm_epsilon", problem: "must be between 0 and 1".into() });
        }
        let mut attention = |source_width| {
            let attention = Attention::new(self.width, source_width, self.heads, init)?;
            Ok(self.residual(attention, init))
        };
        Ok(Block {
            attention: attention(self.width)?,
            cross_attention: self.memory_width.map(attention).transpose()?,
            feed_forward: self.feed_forward(init)?,
        })
    }

    /// A norm like the block's own.
    pub fn norm(&self, init: &Init) -> Norm {
        Norm::new(self.width, self.norm_epsilon, init)
    }

    pub(super) fn feed_forward(&self, init: &mut Init) -> Result<Residual<FeedForward>> {
        Ok(self.residual(FeedForward::new(self.width, self.hidden_width, self.activation, init)?, init))
    }

    fn residual<S>(&self, sublayer: S, init: &Init) -> Residual<S> {
        Residual::new(sublayer, self.norm(init), self.norm_placement)
    }
}

/// What a [`Block`] needs besides its input.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    mask: &'a Mask,
    memory: Option<&'a Tokens>,
    read: Option<&'a [usize]>,
}

impl<'a> Context<'a> {
    /// Self-attention under `mask`.
    pub fn new(mask: &'a Mask) -> Self {
        Self { mask, memory: None, read: None }
    }

    /// The sequence that cross-attention reads. Without one, cross-attention is passed over.
    pub fn with_memory(self, memory: Option<&'a Tokens>) -> Self {
        Self { memory, ..self }
    }

    /// Computes only position `read[row]` of each row, so that the output has length 1.
    pub fn with_read(self, read: Option<&'a [usize]>) -> Self {
        Self { read, ..self }
    }
}

/// The transformer block: self-attention, optional cross-attention, and a feed-forward network.
#[derive(Module, Debug)]
pub struct Block {
    attention: Residual<Attention>,
    cross_attention: Option<Residual<Attention>>,
    feed_forward: Residual<FeedForward>,
}

impl Block {
    /// Transforms `[batch, length, width]`.
    pub fn forward(&self, x: Tensor<3>, context: &Context) -> Tensor<3> {
        let mut x = self.attention.forward(x, |attention, x, skip| match context.read {
            None => attention.forward(x.clone(), x, context.mask, Some(skip)),
            Some(read) => {
                let mask = context.mask.for_positions(read, x.dims()[1]);
                attention.forward(take(x.clone(), read), x, &mask, Some(take(skip, read)))
            }
        });
        if let (Some(cross_attention), Some(memory)) = (&self.cross_attention, context.memory) {
            let mask = memory.mask().padding_only();
            x = cross_attention
                .forward(x, |attention, x, skip| attention.forward(x, memory.values(), &mask, Some(skip)));
        }
        self.feed_forward.forward(x, |feed_forward, x, skip| feed_forward.forward(x, Some(skip)))
    }
}
