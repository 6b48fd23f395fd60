use burn::module::Module;
use burn::tensor::Tensor;

use super::{BlockConfig, Linear, LinearConfig};
use crate::{Error, Init, Mask, Result, Trace, ops};

/// Multi-head attention, for self and cross use alike.
#[derive(Module, Debug)]
pub struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    heads: usize,
}

impl Attention {
    /// The attention of a block with these settings, to vectors of `source_width`.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or the heads do not divide the width.
    pub fn new(config: &BlockConfig, source_width: usize, init: &mut Init) -> Result<Self> {
        let &BlockConfig { width, heads, .. } = config;
        Error::check_sizes(&[("width", width), ("memory_width", source_width), ("heads", heads)])?;
        if !width.is_multiple_of(heads) {
            return Err(Error::Config {
                field: "heads",
                problem: format!("is {heads}, and must divide the width, {width}"),
            });
        }
        let mut project = |inputs| LinearConfig::new(inputs, width).with_bias(config.query_key_value_bias).init(init);
        Ok(Self {
            query: project(width),
            key: project(source_width),
            value: project(source_width),
            output: LinearConfig::new(width, width).with_gain(config.layer_scale).init(init),
            heads,
        })
    }

    /// Lets `queries` read from `values`, by way of `keys`, and adds `residual` to what they read.
    ///
    /// # Shapes
    ///
    /// - `queries`, `residual` and the result: `[batch, queries, width]`
    /// - `keys`, `values`: `[batch, keys, source_width]`
    pub fn forward(
        &self,
        [queries, keys, values]: [Tensor<3>; 3],
        mask: &Mask,
        residual: Option<Tensor<3>>,
    ) -> Tensor<3> {
        let (query, key, value) = (self.query.forward(queries), self.key.forward(keys), self.value.forward(values));
        Trace::record(|trace| {
            trace.attention_maps.push(ops::attention_map(query.clone(), key.clone(), self.heads, mask))
        });
        let read = ops::attention(query, key, value, self.heads, mask, self.query.precision());
        ops::linear(read, &[self.output.fused(None, residual)])
    }
}
