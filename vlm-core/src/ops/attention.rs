use burn::tensor::ops::AttentionModuleOptions;
use burn::tensor::{Tensor, activation, module};

use super::cpu;
use crate::{Hardware, Mask, Precision, Training, Visibility};

/// burn's flash kernel for tensor cores takes whole stages of queries, which no grid of patches makes by itself.
const FLASH_QUERIES: usize = 64;

/// The equal slices that attention cuts vectors into. A plain number is as many of each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Heads {
    /// Of the queries.
    pub queries: usize,
    /// Of the keys and values. It divides the queries' number, and each serves a run of them.
    pub keys: usize,
}

impl From<usize> for Heads {
    fn from(heads: usize) -> Self {
        Self { queries: heads, keys: heads }
    }
}

impl Heads {
    pub(super) fn group(self) -> usize {
        self.queries / self.keys
    }

    /// Keys or values with each head repeated for its queries, since not every backend shares them.
    fn widen(self, x: Tensor<3>) -> Tensor<3> {
        let [batch, length, width] = x.dims();
        if self.group() == 1 {
            return x;
        }
        x.reshape([batch * length, self.keys, 1, width / self.keys]).repeat_dim(2, self.group()).reshape([
            batch,
            length,
            width * self.group(),
        ])
    }
}

/// Scaled dot-product attention.
///
/// A query whose keys are all hidden gives zeros. `precision` is that of the products, unless a [`Training`] is running.
///
/// # Shapes
///
/// - `query` and the result: `[batch, queries, width]`
/// - `key`, `value`: `[batch, keys, width]`, or narrower by their fewer heads
pub fn attention(
    query: Tensor<3>,
    key: Tensor<3>,
    value: Tensor<3>,
    heads: impl Into<Heads>,
    mask: &Mask,
    precision: Precision,
) -> Tensor<3> {
    let (heads, precision) =
        (heads.into(), if Training::is_running() { Training::current().precision } else { precision });
    if let Some(y) = cpu::attention([&query, &key, &value], heads, mask, precision) {
        return y;
    }
    let (key, value, heads) = (heads.widen(key), heads.widen(value), heads.queries);
    if let Some(y) = cpu::training::attention([&query, &key, &value], heads, mask) {
        return y;
    }
    let ([batch, queries, width], [_, keys, _], device) = (query.dims(), key.dims(), query.device());
    let may_flash = Hardware::of(&device) != Hardware::Cpu && !device.is_autodiff();
    // Causality hides padding at the end from every real query, and spares a GPU a mask in each layer.
    let padding = mask.padding.as_ref().filter(|padding| {
        let is_trailing = (0..batch).all(|row| padding.row(row).is_sorted_by(|a, b| a >= b));
        !(may_flash && mask.visibility == Visibility::Causal && is_trailing)
    });
    let is_causal = padding.is_none() && mask.visibility == Visibility::Causal && queries <= keys;
    let is_full = mask.visibility == Visibility::Full;
    let can_grow = may_flash && queries >= FLASH_QUERIES / 2 && (is_full || is_causal && queries == keys);
    let added = if can_grow { queries.next_multiple_of(FLASH_QUERIES) - queries } else { 0 };

    let needs_mask = padding.is_some() || !(is_full || is_causal);
    let hidden = needs_mask
        .then(|| mask.hidden([batch, queries + added, keys], &device).expand([batch, heads, queries + added, keys]));
    let own = query.dtype();
    let narrow = precision.half_on(&device).map_or(own, Precision::dtype);
    let prepare = |x: Tensor<3>, added: usize| {
        let zeros = (added > 0).then(|| Tensor::zeros([batch, added, width], (&device, narrow)));
        split(zeros.into_iter().fold(x.cast(narrow), |x, zeros| Tensor::cat(vec![x, zeros], 1)), heads)
    };
    let [key, value] = [key, value].map(|x| prepare(x, if is_causal { added } else { 0 }));
    let options = AttentionModuleOptions { is_causal, ..Default::default() };
    let read = module::attention(prepare(query, added), key, value, hidden, None, options);
    read.narrow(2, 0, queries).cast(own).swap_dims(1, 2).reshape([batch, queries, width])
}

/// The weights that [`attention`] gives to the keys, `[batch, heads, queries, keys]`.
pub fn attention_map(query: Tensor<3>, key: Tensor<3>, heads: impl Into<Heads>, mask: &Mask) -> Tensor<4> {
    let heads = heads.into();
    let (key, heads) = (heads.widen(key), heads.queries);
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
