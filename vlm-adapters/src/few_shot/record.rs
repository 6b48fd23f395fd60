//! An adapter as named arrays, which is how it is stored.

use std::collections::BTreeMap;

use burn::tensor::{Device, Tensor, TensorData};
use vlm_core::{Error, Result, indices};

use super::Adapter;
use super::clip_adapter::Bottleneck;
use super::tip::Cache;

/// An adapter's arrays by name: each one's shape and values.
pub type Record = BTreeMap<String, (Vec<usize>, Vec<f32>)>;

impl Adapter {
    /// All that it holds.
    pub fn to_record(&self) -> Record {
        let number = |value: f32| TensorData::new(vec![value], [1]);
        let mut arrays = vec![("weights", self.weights.to_data())];
        arrays.extend(self.bias.iter().map(|bias| ("bias", bias.to_data())));
        if let Some(Bottleneck { down, up, share }) = &self.bottleneck {
            arrays.extend([("bottleneck.down", down.to_data()), ("bottleneck.up", up.to_data())]);
            arrays.push(("bottleneck.share", number(*share)));
        }
        if let Some(Cache { keys, labels, weights, sharpness }) = &self.cache {
            arrays.extend([("cache.keys", keys.to_data()), ("cache.labels", labels.clone().float().into_data())]);
            arrays.extend([("cache.weights", weights.to_data()), ("cache.sharpness", number(*sharpness))]);
        }
        arrays.into_iter().map(|(name, data)| (name.into(), (data.shape().to_vec(), data.iter().collect()))).collect()
    }

    /// The adapter that gave `record`.
    ///
    /// # Errors
    ///
    /// If an array is missing, unknown, of the wrong shape, or not finite.
    pub fn from_record(record: Record, device: &Device) -> Result<Self> {
        let mut reader = Reader { record, device };
        let weights = reader.take("weights", [None, None])?;
        let [classes, width] = weights.dims();
        let mut adapter = Self::linear(weights, None);
        if reader.record.contains_key("bias") {
            adapter.bias = Some(reader.take("bias", [Some(classes)])?);
        }
        if reader.record.contains_key("bottleneck.down") {
            let down = reader.take("bottleneck.down", [Some(width), None])?;
            let up = reader.take("bottleneck.up", [Some(down.dims()[1]), Some(width)])?;
            adapter.bottleneck = Some(Bottleneck { down, up, share: reader.number("bottleneck.share")? });
        }
        if reader.record.contains_key("cache.keys") {
            let keys = reader.take("cache.keys", [None, Some(width)])?;
            let count = [Some(keys.dims()[0])];
            let labels: Vec<f32> = reader.take("cache.labels", count)?.into_data().iter().collect();
            labels
                .iter()
                .try_for_each(|&label| Error::check_range("cache.labels", label, 0.0..=classes as f32 - 1.0))?;
            let labels = indices(labels.into_iter().map(|label| label as usize), device);
            let (weights, sharpness) = (reader.take("cache.weights", count)?, reader.number("cache.sharpness")?);
            adapter.cache = Some(Cache { keys, labels, weights, sharpness });
        }
        match reader.record.keys().next() {
            Some(name) => Err(Error::Input(format!("`{name}` is no part of an adapter"))),
            None => Ok(adapter),
        }
    }
}

struct Reader<'a> {
    record: Record,
    device: &'a Device,
}

impl Reader<'_> {
    /// A size that is `None` may be anything but zero.
    fn take<const D: usize>(&mut self, name: &str, sizes: [Option<usize>; D]) -> Result<Tensor<D>> {
        let (shape, values) = self.record.remove(name).ok_or_else(|| Error::Input(format!("`{name}` is missing")))?;
        let fits = shape.len() == D
            && shape.iter().zip(sizes).all(|(&size, due)| size > 0 && due.is_none_or(|due| due == size));
        if !fits || shape.iter().copied().try_fold(1, usize::checked_mul) != Some(values.len()) {
            return Err(Error::Shape(format!("`{name}` cannot have the shape {shape:?}")));
        }
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::Input(format!("`{name}` is not finite")));
        }
        Ok(Tensor::from_data(TensorData::new(values, shape), self.device))
    }

    fn number(&mut self, name: &str) -> Result<f32> {
        Ok(self.take(name, [Some(1)])?.into_scalar())
    }
}
