use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;

use super::{Block, BlockConfig, Context, Norm, NormKind, NormPlacement};
use crate::ops::{Activation, Rotation};
use crate::{Cache, Error, Init, Position, Result, Tokens, ops};

/// The settings of a [`Transformer`].
#[derive(Config, Debug, PartialEq)]
pub struct TransformerConfig {
    /// The settings that all blocks share.
    pub block: BlockConfig,
    /// The number of blocks. With none, only the norms remain.
    pub depth: usize,
    /// Whether a norm comes before the first block.
    #[config(default = false)]
    pub input_norm: bool,
    /// Whether a norm comes after the last block.
    #[config(default = true)]
    pub output_norm: bool,
}

impl TransformerConfig {
    /// For a [template](crate::PartConfig::template).
    pub fn template() -> Self {
        Self::new(BlockConfig::template(), crate::settings::UNSET)
    }

    /// Pre-norm blocks whose feed-forward networks are four times as wide, with a norm after the last.
    pub fn pre_norm(width: usize, heads: usize, depth: usize) -> Self {
        Self::new(BlockConfig::new(width, heads, width.saturating_mul(4)), depth)
    }

    /// The same sizes as BERT arranges them: post-norm blocks, with a norm before the first.
    pub fn post_norm(width: usize, heads: usize, depth: usize) -> Self {
        let mut config = Self::pre_norm(width, heads, depth).with_input_norm(true).with_output_norm(false);
        config.block.norm_placement = NormPlacement::Post;
        config
    }

    /// The same sizes as Llama arranges them: RMS norms, rotary positions, a SiLU gate and no biases.
    pub fn decoder(width: usize, heads: usize, depth: usize) -> Self {
        let config = Self::pre_norm(width, heads, depth);
        let block = config
            .block
            .with_gated(true)
            .with_activation(Activation::Silu)
            .with_rotary_base(Some(1e4))
            .with_norm_kind(Some(NormKind::RootMeanSquare))
            .with_query_key_value_bias(false)
            .with_other_biases(Some(false));
        Self { block, ..config }
    }

    /// Checks that there are at least `least` blocks, and no more than any real model has.
    ///
    /// # Errors
    ///
    /// If not.
    pub fn check_depth(&self, least: usize) -> Result<()> {
        Error::check_range("depth", self.depth, least..=1024)
    }

    /// Creates the transformer.
    ///
    /// # Errors
    ///
    /// If the depth is out of range, or the block's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<Transformer> {
        self.check_depth(0)?;
        Error::check_sizes(&[("width", self.block.width)])?;
        Ok(Transformer {
            input_norm: self.input_norm.then(|| self.block.norm(init)),
            blocks: (0..self.depth).map(|_| self.block.init(init)).collect::<Result<_>>()?,
            output_norm: self.output_norm.then(|| self.block.norm(init)),
            config: self.clone(),
        })
    }
}

/// A stack of [`Block`]s.
#[derive(Module, Debug)]
pub struct Transformer {
    input_norm: Option<Norm>,
    blocks: Vec<Block>,
    output_norm: Option<Norm>,
    #[module(skip)]
    config: TransformerConfig,
}

impl Transformer {
    /// The tokens' width.
    pub fn width(&self) -> usize {
        self.config.block.width
    }

    /// Its settings.
    pub fn config(&self) -> &TransformerConfig {
        &self.config
    }

    /// The first `depth` blocks, and the rest. One after the other, they compute what the whole did.
    ///
    /// # Errors
    ///
    /// If there are fewer blocks.
    pub fn split(mut self, depth: usize) -> Result<(Self, Self)> {
        Error::check_range("depth", depth, 0..=self.blocks.len())?;
        let upper = Self {
            input_norm: None,
            blocks: self.blocks.split_off(depth),
            output_norm: self.output_norm.take(),
            config: TransformerConfig { depth: self.config.depth - depth, input_norm: false, ..self.config.clone() },
        };
        Ok((Self { config: TransformerConfig { depth, output_norm: false, ..self.config }, ..self }, upper))
    }

    /// Takes over the weights of `other`, keeping any cross-attention that it lacks.
    ///
    /// # Errors
    ///
    /// If their settings differ in anything else.
    pub fn adopt(self, other: Self) -> Result<Self> {
        let mut theirs = other.config.clone();
        theirs.block.memory_width = theirs.block.memory_width.or(self.config.block.memory_width);
        if theirs != self.config {
            return Err(Error::Refused("the transformer has other settings; build from its own `config()`".into()));
        }
        let blocks = self.blocks.into_iter().zip(other.blocks).map(|(own, theirs)| own.adopt(theirs)).collect();
        Ok(Self { blocks, config: self.config, ..other })
    }

    /// Transforms `tokens` under their own mask. Blocks with cross-attention also read `memory`.
    pub fn forward(&self, tokens: Tokens, memory: Option<&Tokens>) -> Tokens {
        let mask = tokens.mask().clone();
        tokens.map(|x| self.run(x, Context::new(&mask).with_memory(memory), None, None))
    }

    /// As [`forward`](Self::forward) under causal visibility, for tokens that follow those in `cache`, and join them there.
    ///
    /// # Errors
    ///
    /// If the cache is full, or was filled by another batch or model.
    pub fn forward_cached(&self, tokens: Tokens, cache: &mut Cache) -> Result<Tokens> {
        let mask = cache.admit(&tokens, self.blocks.len())?;
        Ok(tokens.map(|x| self.run(x, Context::new(&mask), None, Some(cache))))
    }

    /// The states within [`forward`](Self::forward): what enters the first block, and what leaves each.
    pub fn forward_layers(&self, tokens: Tokens) -> Vec<Tokens> {
        let mut states = Vec::new();
        self.run_blocks(tokens.values(), Context::new(tokens.mask()), None, None, |x| states.push(x.clone()));
        states.into_iter().map(|x| tokens.clone().map(|_| x)).collect()
    }

    /// Transforms `[batch, length, width]` in any context.
    pub fn forward_in(&self, x: Tensor<3>, context: Context) -> Tensor<3> {
        self.run(x, context, None, None)
    }

    /// One token of each row of [`forward`](Self::forward); the last block computes no other.
    pub fn forward_position(&self, tokens: Tokens, memory: Option<&Tokens>, position: Position) -> Tokens {
        let context = Context::new(tokens.mask()).with_memory(memory);
        if self.blocks.is_empty() {
            return self.forward(tokens.select(position), None);
        }
        if self.config.block.rotary_base.is_some() {
            return self.forward(tokens, memory).select(position);
        }
        tokens.at(self.run(tokens.values(), context, Some(&tokens.indices(position)), None))
    }

    fn run(&self, x: Tensor<3>, context: Context, read: Option<&[usize]>, cache: Option<&mut Cache>) -> Tensor<3> {
        self.output_norm.iter().fold(self.run_blocks(x, context, read, cache, |_| {}), |x, norm| norm.forward(x))
    }

    fn run_blocks(
        &self,
        x: Tensor<3>,
        context: Context,
        read: Option<&[usize]>,
        cache: Option<&mut Cache>,
        mut on_state: impl FnMut(&Tensor<3>) + Send,
    ) -> Tensor<3> {
        ops::among_workers(&x.device(), || {
            let [batch, length, _] = x.dims();
            let rotation = self.config.block.rotary_base.map(|base| {
                let keys = cache.as_ref().map_or(length, |cache| cache.length());
                let positions = context.mask.counted_positions([batch, length, keys]);
                Rotation::new(&positions, self.config.block.width_of_a_head(), base, &x.device())
            });
            let (context, mut caches) =
                (context.with_rotation(rotation.as_ref()), cache.into_iter().flat_map(|cache| &mut cache.layers));
            let mut x = self.input_norm.iter().fold(x, |x, norm| norm.forward(x));
            for (index, block) in self.blocks.iter().enumerate() {
                on_state(&x);
                let is_last = index + 1 == self.blocks.len();
                x = block.run(x, &context.with_read(read.filter(|_| is_last)), caches.next());
            }
            on_state(&x);
            x
        })
    }
}
