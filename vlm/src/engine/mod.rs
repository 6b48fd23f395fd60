//! Runs a tower on its device: in batches of what size and shape, and on which threads.

mod stream;
mod tower;
mod workers;

use burn::tensor::{Device, Tensor};
use rayon::prelude::*;
pub(crate) use tower::Encode;
use vlm_core::Hardware;
pub(crate) use workers::Workers;

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Engine {
    pub workers: Workers,
    pub device: Device,
    hardware: Hardware,
}

/// A unit vector, and the length that it had.
type Vector = (Vec<f32>, f32);

impl Engine {
    pub fn new(threads: usize, device: Device) -> Result<Self> {
        Ok(Self { workers: Workers::new(threads)?, hardware: Hardware::of(&device), device })
    }

    /// Whether the device computes apart from the workers, with kernels that it compiles and tunes for each shape.
    fn is_gpu(&self) -> bool {
        self.hardware != Hardware::Cpu
    }

    /// Runs model code: on the workers if they do the arithmetic. burn keeps a queue and a pool of
    /// GPU memory for each thread, so a GPU is driven by the caller's.
    pub fn run<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        if self.is_gpu() { job() } else { self.workers.run(job) }
    }

    /// The inputs that go through `tower` together.
    fn batch_size(&self, tower: &impl Encode) -> usize {
        let tokens = match self.hardware {
            // Enough rows to use each loaded weight well, and few enough that activations stay in a core's cache.
            Hardware::Cpu => return (256 / tower.tokens()).max(1),
            Hardware::Software => 1 << 10,
            // A layer of 4,096 values a token stays within the 128 MiB that every wgpu adapter can bind.
            Hardware::IntegratedGpu => 1 << 12,
            Hardware::Gpu => 1 << 14,
        };
        1 << (tokens / tower.tokens()).max(1).ilog2()
    }

    /// Runs `tower` on any number of prepared inputs, as a stream would, and waits for the vectors.
    pub fn run_prepared<E: Encode>(&self, tower: &E, inputs: &[E::Prepared]) -> Result<()> {
        let (size, run) = (self.batch_size(tower), |batch| self.vectors(tower, batch).map(drop).map_err(Error::Run));
        if self.is_gpu() {
            return inputs.chunks(size).try_for_each(run);
        }
        self.workers.run(|| inputs.par_chunks(size).with_max_len(1).try_for_each(run))
    }

    fn vectors<E: Encode>(&self, tower: &E, batch: &[E::Prepared]) -> Result<Vec<Vector>, String> {
        // Powers of two leave a GPU few shapes to tune.
        let round_up = if self.is_gpu() { usize::next_power_of_two } else { std::convert::identity };
        let padded: Vec<_> = batch.iter().cycle().take(round_up(batch.len())).collect();
        let raw = tower.forward(&padded, round_up, &self.device).map_err(|error| error.to_string())?;
        let ([_, width], lengths) = (raw.dims(), raw.clone().square().sum_dim(1).sqrt());
        let values = read_back(Tensor::cat(vec![vlm_core::ops::unit_length(raw), lengths], 1))?;
        Ok(values.chunks(width + 1).take(batch.len()).map(|row| (row[..width].into(), row[width])).collect())
    }
}

/// Waits for a result. This is where a device's failure shows.
pub(crate) fn read_back<const D: usize>(result: Tensor<D>) -> Result<Vec<f32>, String> {
    let data = result
        .try_into_data()
        .map_err(|cause| format!("its device failed ({cause}); free its memory, or choose another"))?;
    Ok(data.convert::<f32>().as_slice().expect("it is f32").to_vec())
}

/// As [`read_back`], for a result that is shown to users.
pub(crate) fn read_finite<const D: usize>(result: Tensor<D>) -> Result<Vec<f32>> {
    let values = Some(read_back(result).map_err(Error::Run)?).filter(|all| all.iter().all(|value| value.is_finite()));
    values.ok_or_else(|| Error::Run("it gives numbers that are not finite; get a fresh copy of its weights".into()))
}
