use burn::tensor::ops::AttentionModuleOptions;
use burn::tensor::{Tensor, activation, module};

use super::cpu;
use crate::{Mask, Precision, Visibility};

/// Scaled dot-product attention over `heads` equal slices of the width.
///
/// A query whose keys are all hidden gives zeros. `precision` is that of the products.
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

    // Without a dense mask, GPU backends can choose their flash kernel.
    let (hidden, is_causal) = match (&mask.padding, &mask.visibility) {
        (None, Visibility::Full) => (None, false),
        (None, Visibility::Causal) if queries <= keys => (None, true),
        _ => (Some(mask.hidden([batch, queries, keys], &query.device()).expand([batch, heads, queries, keys])), false),
    };
    let options = AttentionModuleOptions { is_causal, ..Default::default() };
    let own = query.dtype();
    let narrow = precision.half_on(&query.device()).map_or(own, Precision::dtype);
    let [query, key, value] = [query, key, value].map(|x| split(x.cast(narrow), heads));
    module::attention(query, key, value, hidden, None, options)
        .cast(own)
        .swap_dims(1, 2)
        .reshape([batch, queries, width])
}

/// The weights that [`attention`] gives to the keys, `[batch, heads, queries, keys]`.
pub fn attention_map(query: Tensor<3>, key: Tensor<3>, heads: usize, mask: &Mask) -> Tensor<4> {
    let ([batch, queries, width], [_, keys, _]) = (query.dims(), key.dims());
    let hidden = mask.hidden([batch, queries, keys], &query.device()).expand([batch, heads, queries, keys]);
    let scores = split(query, heads).matmul(split(key, heads).transpose()) / ((width / heads) as f32).sqrt();
    activation::softmax(scores.mask_fill(hidden.clone(), f32::MIN), 3).mask_fill(hidden, 0.0)
}

/// `[batch, length, width]` to `[batch, heads, length, width / heads]`.
fn split(x: Tensor<3>, heads: usize) -> Tensor<4> {
    let [batch, length, width] = x.dims();
    x.reshape([batch, length, heads, width / heads]).swap_dims(1, 2)
}
