use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;

use super::recompute::recomputing;
use super::{Attention, FeedForward, LinearConfig, Norm, NormKind, NormPlacement, NormSpan, Residual};
use crate::cache::LayerCache;
use crate::ops::{Activation, Rotation};
use crate::settings::UNSET;
use crate::tokens::take;
use crate::{Error, Init, Mask, Result, Tokens, Trace, Training};

/// The settings of a [`Block`].
#[derive(Config, Debug, PartialEq)]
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
    /// Whether the feed-forward network has a gate.
    #[config(default = false)]
    pub gated: bool,
    /// Whether the projections to queries, keys and values have biases.
    #[config(default = true)]
    pub query_key_value_bias: bool,
    /// The start of a learned factor on each channel of each sublayer's output, if there is one.
    pub layer_scale: Option<f32>,
    /// Whether norms come before their sublayers or after them.
    #[config(default = "NormPlacement::Pre")]
    pub norm_placement: NormPlacement,
    /// Added to the variance in each norm.
    #[config(default = 1e-5)]
    pub norm_epsilon: f64,
    /// The width of a second sequence to attend to. With it, the block has cross-attention.
    pub memory_width: Option<usize>,
    /// Fewer heads of keys and values, which groups of the queries' heads share.
    pub key_value_heads: Option<usize>,
    /// A head's width, if it is not its share of the tokens'.
    pub head_width: Option<usize>,
    /// The base of rotary positions, which a [`Transformer`](super::Transformer) then gives its self-attention.
    pub rotary_base: Option<f64>,
    /// The kind of the norms; layer norms unless set.
    pub norm_kind: Option<NormKind>,
    /// Whether the other linear maps have biases; they do unless set.
    pub other_biases: Option<bool>,
    /// What is normalised of queries and keys, if anything, before they are rotated.
    pub query_key_norm: Option<NormSpan>,
    /// The share of each sublayer's output that is zeroed in training, if any.
    pub dropout: Option<f32>,
}

impl BlockConfig {
    /// For a [template](crate::PartConfig::template).
    pub fn template() -> Self {
        Self::new(UNSET, UNSET, UNSET)
    }

    /// Creates the block.
    ///
    /// # Errors
    ///
    /// If a size or the epsilon is out of range, or the heads do not divide the width.
    pub fn init(&self, init: &mut Init) -> Result<Block> {
        if let Some(base) = self.rotary_base {
            Error::check_range("rotary_base", base, 1.0..=1e12)?;
            Error::check_sizes(&[("heads", self.heads)])?;
            if !self.width_of_a_head().is_multiple_of(2) {
                return Err(Error::Config { field: "head_width", problem: "must be even for rotary positions".into() });
            }
        }
        Error::check_range("dropout", self.dropout.unwrap_or(0.0), 0.0..=0.99)?;
        Ok(Block {
            attention: self.attention(self.width, init)?,
            cross_attention: self.memory_width.map(|width| self.attention(width, init)).transpose()?,
            feed_forward: self.feed_forward(init)?,
        })
    }

    /// A norm like the block's own.
    pub fn norm(&self, init: &Init) -> Norm {
        Norm::of_kind(self.norm_kind.unwrap_or(NormKind::Layer), self.width, self.norm_epsilon, init)
    }

    pub(super) fn width_of_a_head(&self) -> usize {
        self.head_width.unwrap_or(self.width / self.heads)
    }

    pub(super) fn linear(&self, inputs: usize, outputs: usize) -> LinearConfig {
        LinearConfig::new(inputs, outputs).with_bias(self.other_biases.unwrap_or(true))
    }

    /// An attention sublayer like the block's own, which reads vectors of `source_width`.
    ///
    /// # Errors
    ///
    /// As [`init`](Self::init).
    pub fn attention(&self, source_width: usize, init: &mut Init) -> Result<Residual<Attention>> {
        Error::check_range("norm_epsilon", self.norm_epsilon, 0.0..=1.0)?;
        Ok(self.residual(Attention::new(self, source_width, init)?, init))
    }

    /// A feed-forward sublayer like the block's own.
    ///
    /// # Errors
    ///
    /// As [`init`](Self::init).
    pub fn feed_forward(&self, init: &mut Init) -> Result<Residual<FeedForward>> {
        Ok(self.residual(FeedForward::new(self, init)?, init))
    }

    fn residual<S>(&self, sublayer: S, init: &Init) -> Residual<S> {
        Residual::new(sublayer, self.norm(init), self.norm_placement).with_dropout(self.dropout.unwrap_or(0.0))
    }
}

/// What a [`Block`] needs besides its input.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub(super) mask: &'a Mask,
    pub(super) memory: Option<&'a Tokens>,
    pub(super) positions: Option<&'a Tensor<3>>,
    pub(super) memory_positions: Option<&'a Tensor<3>>,
    pub(super) read: Option<&'a [usize]>,
    pub(super) rotation: Option<&'a Rotation>,
}

impl<'a> Context<'a> {
    /// Self-attention under `mask`.
    pub fn new(mask: &'a Mask) -> Self {
        Self { mask, memory: None, positions: None, memory_positions: None, read: None, rotation: None }
    }

    /// The sequence whose [`readable`](Tokens::readable) tokens cross-attention reads. Without one, it is passed over.
    pub fn with_memory(self, memory: Option<&'a Tokens>) -> Self {
        Self { memory, ..self }
    }

    /// Vectors of shape `[1, length, width]` that are added to queries and keys, and never to values.
    pub fn with_positions(self, own: &'a Tensor<3>, memory: Option<&'a Tensor<3>>) -> Self {
        Self { positions: Some(own), memory_positions: memory, ..self }
    }

    /// Computes only position `read[row]` of each row, so that the output has length 1.
    pub(super) fn with_read(self, read: Option<&'a [usize]>) -> Self {
        Self { read, ..self }
    }

    pub(super) fn with_rotation(self, rotation: Option<&'a Rotation>) -> Self {
        Self { rotation, ..self }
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
    /// `other`, with this block's cross-attention if it has none of its own.
    pub(super) fn adopt(self, other: Self) -> Self {
        Self { cross_attention: other.cross_attention.or(self.cross_attention), ..other }
    }

    /// Transforms `[batch, length, width]`.
    pub fn forward(&self, x: Tensor<3>, context: &Context) -> Tensor<3> {
        self.run(x, context, None)
    }

    pub(super) fn run(&self, x: Tensor<3>, context: &Context, cache: Option<&mut LayerCache>) -> Tensor<3> {
        let recomputes = Training::current().recompute && cache.is_none() && !Trace::is_recording();
        recomputes
            .then(|| recomputing(self, &x, context))
            .flatten()
            .unwrap_or_else(|| self.transform(x, context, cache))
    }

    pub(super) fn transform(&self, x: Tensor<3>, context: &Context, cache: Option<&mut LayerCache>) -> Tensor<3> {
        let placed = |x: Tensor<3>, positions: Option<&Tensor<3>>| positions.cloned().into_iter().fold(x, Tensor::add);
        let mut x = self.attention.forward(x, |attention, x, skip| {
            let keys = placed(x.clone(), context.positions);
            let Some(read) = context.read else {
                return attention.attend([keys.clone(), keys, x], context.mask, context.rotation, cache, Some(skip));
            };
            let mask = context.mask.for_positions(read, x.dims()[1]);
            attention.forward([take(keys.clone(), read), keys, x], &mask, Some(take(skip, read)))
        });
        if let (Some(cross_attention), Some(memory)) = (&self.cross_attention, context.memory) {
            let (keys, mask) = (placed(memory.values(), context.memory_positions), Mask::showing(memory.readable()));
            x = cross_attention.forward(x, |attention, x, skip| {
                let queries = placed(x, context.positions);
                match (&memory.projections, context.memory_positions) {
                    (Some(kept), None) => attention.recall(queries, kept, &mask, skip),
                    _ => attention.forward([queries, keys, memory.values()], &mask, Some(skip)),
                }
            });
        }
        let x = self.feed_forward.transform(x);
        Trace::record(|trace| trace.hidden_states.push(x.clone()));
        x
    }
}
