use burn::tensor::ops::AttentionModuleOptions;
use burn::tensor::{Tensor, module};

use super::cpu;
use crate::{Mask, Precision, Visibility};

/// Scaled dot-product attention over `heads` equal slices of the width.
///
/// A query whose keys are all hidden gives zeros. `precision` is that of the CPU kernel's products.
///
/// # Shapes
///
/// - `query` and the result: `[batch, queries, width]`
/// - `key`, `value`: `[batch, keys, width]`
pub fn attention(
    query: Tensor<3>,
    key: Tensor<3>,
    value: Tensor<3>,
    heads: usize,
    mask: &Mask,
    precision: Precision,
) -> Tensor<3> {
    if let Some(y) = cpu::attention([&query, &key, &value], heads, mask, precision) {
        return y;
    }
    let [batch, queries, width] = query.dims();
    let [_, keys, _] = key.dims();
    let split = |x: Tensor<3>, length| x.reshape([batch, length, heads, width / heads]).swap_dims(1, 2);

    // Without a dense mask, GPU backends can choose their flash kernel.
    let (hidden, is_causal) = match (&mask.padding, &mask.visibility) {
        (None, Visibility::Full) => (None, false),
        (None, Visibility::Causal) if queries <= keys => (None, true),
        _ => (Some(mask.hidden([batch, queries, keys], &query.device()).expand([batch, heads, queries, keys])), false),
    };
    let options = AttentionModuleOptions { is_causal, ..Default::default() };
    module::attention(split(query, queries), split(key, keys), split(value, keys), hidden, None, options)
        .swap_dims(1, 2)
        .reshape([batch, queries, width])
}
