use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;

use super::{BlockConfig, Linear, LinearConfig, Norm, NormKind, Residual};
use crate::cache::LayerCache;
use crate::ops::{Heads, Rotation};
use crate::projections::Projections;
use crate::{Error, Init, Mask, Result, Trace, ops};

/// The part of a query or a key that one RMS norm covers.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
pub enum NormSpan {
    /// Each head by itself. The heads share the gains.
    Head,
    /// All heads together.
    Whole,
}

/// Multi-head attention, for self and cross use alike.
#[derive(Module, Debug)]
pub struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    query_norm: Option<Norm>,
    key_norm: Option<Norm>,
    #[module(skip)]
    heads: Heads,
}

impl Attention {
    /// The attention of a block with these settings, to vectors of `source_width`.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or the heads do not divide the width.
    pub fn new(config: &BlockConfig, source_width: usize, init: &mut Init) -> Result<Self> {
        let &BlockConfig { width, heads, .. } = config;
        let heads = Heads { queries: heads, keys: config.key_value_heads.unwrap_or(heads) };
        Error::check_sizes(&[
            ("width", width),
            ("memory_width", source_width),
            ("heads", heads.queries),
            ("key_value_heads", heads.keys),
        ])?;
        let must_divide = |field, part: usize, name: &str, whole: usize| {
            let problem = format!("is {part}, and must divide the {name}, {whole}");
            if whole.is_multiple_of(part) { Ok(()) } else { Err(Error::Config { field, problem }) }
        };
        if config.head_width.is_none() {
            must_divide("heads", heads.queries, "width", width)?;
        }
        must_divide("key_value_heads", heads.keys, "heads", heads.queries)?;
        let [inner, narrow] = [heads.queries, heads.keys].map(|heads| heads.saturating_mul(config.width_of_a_head()));
        Error::check_sizes(&[("head_width", inner)])?;
        let [query_norm, key_norm] = [inner, narrow].map(|whole| {
            let width = |span| if span == NormSpan::Head { config.width_of_a_head() } else { whole };
            config
                .query_key_norm
                .map(|span| Norm::of_kind(NormKind::RootMeanSquare, width(span), config.norm_epsilon, init))
        });
        let mut project =
            |inputs, outputs| LinearConfig::new(inputs, outputs).with_bias(config.query_key_value_bias).init(init);
        Ok(Self {
            query: project(width, inner),
            key: project(source_width, narrow),
            value: project(source_width, narrow),
            output: config.linear(inner, width).with_gain(config.layer_scale).init(init),
            query_norm,
            key_norm,
            heads,
        })
    }

    /// Lets `queries` read from `values`, by way of `keys`, and adds `residual` to what they read.
    ///
    /// # Shapes
    ///
    /// - `queries`, `residual` and the result: `[batch, queries, width]`
    /// - `keys`, `values`: `[batch, keys, source_width]`
    pub fn forward(&self, inputs: [Tensor<3>; 3], mask: &Mask, residual: Option<Tensor<3>>) -> Tensor<3> {
        self.attend(inputs, mask, None, None, residual)
    }

    pub(super) fn attend(
        &self,
        [queries, keys, values]: [Tensor<3>; 3],
        mask: &Mask,
        rotation: Option<&Rotation>,
        cache: Option<&mut LayerCache>,
        residual: Option<Tensor<3>>,
    ) -> Tensor<3> {
        let projected = [self.query.forward(queries), self.key.forward(keys), self.value.forward(values)];
        self.read(projected, mask, rotation, cache, residual)
    }

    /// Cross-attention to a sequence whose keys and values are kept.
    pub(super) fn recall(&self, queries: Tensor<3>, kept: &Projections, mask: &Mask, residual: Tensor<3>) -> Tensor<3> {
        let project = |x: Tensor<3>| [self.key.forward(x.clone()), self.value.forward(x)];
        let [key, value] = kept.get(std::ptr::from_ref(self).addr(), project);
        self.read([self.query.forward(queries), key, value], mask, None, None, Some(residual))
    }

    fn read(
        &self,
        [query, key, value]: [Tensor<3>; 3],
        mask: &Mask,
        rotation: Option<&Rotation>,
        cache: Option<&mut LayerCache>,
        residual: Option<Tensor<3>>,
    ) -> Tensor<3> {
        let [query, key] = [(query, &self.query_norm), (key, &self.key_norm)].map(|(x, norm)| {
            let x = norm.iter().fold(x, |x, norm| norm.forward_in_parts(x));
            rotation.iter().fold(x, |x, rotation| rotation.apply(x))
        });
        let read = if let Some(cache) = cache {
            cache.attend([query, key, value], self.heads, mask, self.query.precision())
        } else {
            Trace::record(|trace| {
                trace.attention_maps.push(ops::attention_map(query.clone(), key.clone(), self.heads, mask))
            });
            ops::attention(query, key, value, self.heads, mask, self.query.precision())
        };
        ops::linear(read, &[self.output.fused(None, residual)])
    }
}

impl Residual<Attention> {
    /// The whole sublayer, as self-attention on `[batch, length, width]`.
    pub fn attend_within(&self, x: Tensor<3>, mask: &Mask) -> Tensor<3> {
        self.forward(x, |attention, x, skip| attention.forward([x.clone(), x.clone(), x], mask, Some(skip)))
    }

    /// The whole sublayer, as cross-attention to `[batch, keys, source_width]`.
    pub fn attend_to(&self, x: Tensor<3>, memory: Tensor<3>, mask: &Mask) -> Tensor<3> {
        self.forward(x, |attention, x, skip| attention.forward([x, memory.clone(), memory], mask, Some(skip)))
    }
}
