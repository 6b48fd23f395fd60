use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::module::{Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};

/// State that is saved with a model and learned without gradients, such as a moving average.
///
/// A forward pass only proposes the next value. It takes effect when the module is next mapped,
/// as an optimiser's step does, so all the passes of one step read the same value. A clone starts
/// with no proposal.
#[derive(Debug)]
pub struct Statistic<const D: usize> {
    value: Param<Tensor<D>>,
    proposal: Mutex<Option<Tensor<D>>>,
}

impl<const D: usize> Statistic<D> {
    /// Starts from `value`.
    pub fn new(value: Param<Tensor<D>>) -> Self {
        Self { value: value.set_require_grad(false), proposal: Mutex::default() }
    }

    /// The current value.
    pub fn val(&self) -> Tensor<D> {
        self.value.val()
    }

    /// Sets the next value, unless one is proposed already: a step's first pass is the one on clean input.
    pub fn propose(&self, next: Tensor<D>) {
        self.proposal().get_or_insert(next.detach());
    }

    fn proposal(&self) -> MutexGuard<'_, Option<Tensor<D>>> {
        self.proposal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn settled(self) -> Param<Tensor<D>> {
        let proposal = self.proposal().take();
        proposal.into_iter().fold(self.value, |value, next| value.map(|_| next))
    }
}

impl<const D: usize> Clone for Statistic<D> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), proposal: Mutex::default() }
    }
}

impl<const D: usize> Module for Statistic<D> {
    fn collect_devices(&self, devices: Devices) -> Devices {
        self.value.collect_devices(devices)
    }

    fn fork(self, device: &Device) -> Self {
        Self::new(self.value.fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        Self::new(self.value.to_device(device))
    }

    fn train(self) -> Self {
        Self::new(self.value.train())
    }

    fn valid(&self) -> Self {
        Self::new(self.value.valid())
    }

    fn materialize(self) -> Self {
        Self::new(self.value.materialize())
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        self.value.visit(visitor);
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        Self::new(Module::map(self.settled(), mapper))
    }
}

impl<const D: usize> ModuleDisplayDefault for Statistic<D> {
    fn content(&self, content: Content) -> Option<Content> {
        self.value.content(content)
    }
}

impl<const D: usize> ModuleDisplay for Statistic<D> {}
