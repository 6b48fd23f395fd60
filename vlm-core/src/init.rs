use burn::module::{Param, ParamId};
use burn::tensor::{Device, Tensor, TensorData};

/// Where new parameters live, and the seeded generator that fills them.
///
/// A parameter is filled on first use, so one that a checkpoint replaces costs nothing. It takes
/// its own seed when it is created, so its values do not depend on the order of use.
#[derive(Debug)]
pub struct Init {
    device: Device,
    seeds: fastrand::Rng,
}

impl Init {
    /// Creates parameters on `device`. Equal seeds give equal models.
    pub fn new(device: &Device, seed: u64) -> Self {
        Self { device: device.clone(), seeds: fastrand::Rng::with_seed(seed) }
    }

    /// The seed for another generator.
    pub fn seed(&mut self) -> u64 {
        self.seeds.u64(..)
    }

    /// A parameter drawn uniformly around zero, with the given standard deviation.
    pub fn random<const D: usize>(&mut self, shape: [usize; D], deviation: f32) -> Param<Tensor<D>> {
        let mut rng = self.seeds.fork();
        let span = deviation * 12f32.sqrt();
        self.lazy(shape, move || (rng.f32() - 0.5) * span)
    }

    /// A parameter whose elements all equal `value`.
    pub fn constant<const D: usize>(&self, shape: [usize; D], value: f32) -> Param<Tensor<D>> {
        self.lazy(shape, move || value)
    }

    fn lazy<const D: usize>(
        &self,
        shape: [usize; D],
        element: impl FnMut() -> f32 + Send + Sync + 'static,
    ) -> Param<Tensor<D>> {
        let values = move || std::iter::repeat_with(element).take(shape.iter().product()).collect();
        Self::deferred(ParamId::new(), shape, &self.device, move || TensorData::new::<f32, _>(values(), shape))
    }

    /// A trainable parameter that calls `data` when it is first used.
    pub fn deferred<const D: usize>(
        id: ParamId,
        shape: [usize; D],
        device: &Device,
        data: impl FnOnce() -> TensorData + Send + Sync + 'static,
    ) -> Param<Tensor<D>> {
        let create = move |device: &Device, trainable: bool| {
            Tensor::from_data(data(), device).set_require_grad(trainable && device.is_autodiff())
        };
        Param::uninitialized(id, create, device.clone(), true, shape.into())
    }
}
