use burn::tensor::{Tensor, TensorData};

use super::CURRENT;
use crate::Rng;

/// Dropout's choices are a function of the step, the place in the model, the sample and the position.
#[derive(Debug, Clone, Copy)]
pub(super) struct Noise {
    seed: u64,
    first_sample: usize,
    samples: usize,
    /// How many dropouts the pass has been through.
    site: u64,
}

impl Noise {
    pub fn new(seed: u64) -> Self {
        Self { seed, first_sample: 0, samples: 1, site: 0 }
    }

    pub fn for_samples(self, first_sample: usize, samples: usize) -> Self {
        Self { first_sample, samples: samples.max(1), site: 0, ..self }
    }
}

/// What zeroes the share `rate` of `[batch, length, width]` and scales up the rest; `None` unless dropout is on.
pub(crate) fn dropout(rate: f32) -> Option<impl FnOnce(Tensor<3>) -> Tensor<3>> {
    let noise = CURRENT.with_borrow_mut(|current| {
        let noise = current.as_mut().filter(|_| rate > 0.0)?.noise.as_mut()?;
        noise.site += 1;
        Some(*noise)
    })?;
    Some(move |x: Tensor<3>| {
        let dims @ [batch, length, width] = x.dims();
        // A sample may have several rows, as a clip has frames.
        let first_row = noise.first_sample.wrapping_mul(batch) / noise.samples;
        let factors = (0..batch).flat_map(|row| {
            let mut rng: Rng = crate::keyed_rng(noise.seed, [noise.site, first_row.wrapping_add(row) as u64]);
            (0..length * width).map(move |_| if rng.f32() < rate { 0.0 } else { (1.0 - rate).recip() })
        });
        let factors = Tensor::from_data(TensorData::new(factors.collect(), dims), (&x.device(), x.dtype()));
        x * factors
    })
}
