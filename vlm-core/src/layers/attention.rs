use burn::module::Module;
use burn::tensor::Tensor;

use super::{Linear, LinearConfig};
use crate::{Error, Init, Mask, Result, ops};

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
    /// Attention from vectors of `width` to vectors of `source_width`.
    ///
    /// # Errors
    ///
    /// If a size is zero, or `heads` does not divide `width`.
    pub fn new(width: usize, source_width: usize, heads: usize, init: &mut Init) -> Result<Self> {
        Error::unless_positive(&[("width", width), ("source_width", source_width), ("heads", heads)])?;
        if !width.is_multiple_of(heads) {
            return Err(Error::Config {
                field: "heads",
                problem: format!("is {heads}, and must divide the width, {width}"),
            });
        }
        let mut project = |inputs| LinearConfig::new(inputs, width).init(init);
        Ok(Self {
            query: project(width),
            key: project(source_width),
            value: project(source_width),
            output: project(width),
            heads,
        })
    }

    /// Lets `x` read from `source`, and adds `residual` to what it read.
    ///
    /// # Shapes
    ///
    /// - `x`, `residual` and the result: `[batch, queries, width]`
    /// - `source`: `[batch, keys, source_width]`; `x` itself for self-attention
    pub fn forward(&self, x: Tensor<3>, source: Tensor<3>, mask: &Mask, residual: Option<Tensor<3>>) -> Tensor<3> {
        let query = self.query.forward(x);
        let key = self.key.forward(source.clone());
        let value = self.value.forward(source);
        let read = ops::attention(query, key, value, self.heads, mask, self.query.precision());
        ops::linear(read, &[self.output.fused(None, residual)])
    }
}
