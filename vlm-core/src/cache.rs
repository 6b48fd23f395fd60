use burn::tensor::Tensor;
use vlm_kernels::KeyValueCache;

use crate::ops::{self, Heads, cpu};
use crate::{Error, Mask, Padding, Precision, Result, Selection, Tokens, Visibility};

/// The keys and values of the tokens that a causal transformer has read, so that it can go on from them.
///
/// It serves one model and one batch, in inference.
#[derive(Debug)]
pub struct Cache {
    pub(crate) layers: Vec<LayerCache>,
    /// For each row, which of its positions are not padding.
    real: Vec<Vec<bool>>,
    capacity: usize,
}

impl Cache {
    /// An empty cache, for up to `capacity` positions. Those that are not used cost no memory.
    pub fn new(capacity: usize) -> Self {
        Self { layers: Vec::new(), real: Vec::new(), capacity }
    }

    /// The positions that it holds, padding included.
    pub fn length(&self) -> usize {
        self.real.first().map_or(0, Vec::len)
    }

    /// Forgets the positions from `length` on.
    pub fn truncate(&mut self, length: usize) {
        self.real.iter_mut().for_each(|row| row.truncate(length));
    }

    /// Takes note of `tokens`, and gives the mask over all that is then held.
    pub(crate) fn admit(&mut self, tokens: &Tokens, depth: usize) -> Result<Mask> {
        let ([batch, added], start, capacity) = (tokens.positions(), self.length(), self.capacity);
        if self.layers.is_empty() {
            self.real = vec![Vec::new(); batch];
            self.layers.resize_with(depth, || LayerCache { start, capacity, store: None });
        }
        if self.real.len() != batch || self.layers.len() != depth {
            return Err(Error::Shape("the cache was filled by another batch or model; start a new one".into()));
        }
        if start + added > capacity {
            return Err(Error::Shape(format!("{added} tokens after {start} do not fit in a cache of {capacity}")));
        }
        let real = tokens.real();
        self.real.iter_mut().enumerate().for_each(|(row, flags)| flags.extend(real.row(row)));
        self.layers.iter_mut().for_each(|layer| layer.start = start);
        let padding = Padding::around(Selection::from_fn([batch, start + added], |row, at| self.real[row][at]));
        Ok(Mask { padding, visibility: Visibility::Causal })
    }
}

/// One attention layer's part of a [`Cache`].
#[derive(Debug)]
pub(crate) struct LayerCache {
    /// Where the current tokens go.
    start: usize,
    capacity: usize,
    store: Option<Store>,
}

#[derive(Debug)]
enum Store {
    Packed(KeyValueCache),
    /// Keys and values, each `[batch, room, width]`. A GPU commits all that it reserves, so the room doubles as needed.
    Tensors(Box<[Tensor<3>; 2]>),
}

impl LayerCache {
    /// [`ops::attention`] to the held keys and values and to these, which are kept.
    pub fn attend(
        &mut self,
        [query, key, value]: [Tensor<3>; 3],
        heads: Heads,
        mask: &Mask,
        precision: Precision,
    ) -> Tensor<3> {
        let ([batch, added, width], start) = (key.dims(), self.start);
        let mut store =
            self.store.take().or_else(|| cpu::cache(&key, heads, self.capacity, precision).map(Store::Packed));
        if let Some(Store::Packed(cache)) = &mut store {
            let read = cpu::cached_attention([&query, &key, &value], cache, start, heads, mask, precision);
            self.store = store;
            return read.expect("a cache serves one model, on one device");
        }

        let (end, device) = (start + added, key.device());
        let dtype = precision.half_on(&device).map_or(key.dtype(), Precision::dtype);
        let room = |length| Tensor::zeros([batch, length, width], (&device, dtype));
        let keep = |held: Option<Tensor<3>>, new: Tensor<3>| {
            let held = held.unwrap_or_else(|| room(end.next_power_of_two()));
            let lacking = end.next_power_of_two().saturating_sub(held.dims()[1]);
            let held = if lacking > 0 { Tensor::cat(vec![held, room(lacking)], 1) } else { held };
            held.slice_assign([0..batch, start..end, 0..width], new.without_autodiff().cast(dtype))
        };
        let [keys, values] = if let Some(Store::Tensors(held)) = store { held.map(Some) } else { [None, None] };
        let held = [keep(keys, key), keep(values, value)];
        let [keys, values] = held.clone().map(|held| held.narrow(1, 0, end));
        self.store = Some(Store::Tensors(held.into()));
        ops::attention(query, keys, values, heads, mask, precision)
    }
}
