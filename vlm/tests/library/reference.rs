//! Tensors that PyTorch wrote; see `scripts/fixtures`.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::SafeTensors;
use vlm::burn::module::ModuleMapper;
use vlm::burn::tensor::TensorData;
use vlm::compose::*;

use crate::common::distance;

pub struct Reference(BTreeMap<String, TensorData>);

impl Reference {
    pub fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter().map(|(name, view)| {
            let values = view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            (name, TensorData::new::<f32, _>(values, view.shape()))
        });
        Self(tensors.collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The rest of each name that starts with `prefix`.
    pub fn under<'a>(&'a self, prefix: &str) -> Vec<&'a str> {
        self.0.keys().filter_map(|name| name.strip_prefix(prefix)).collect()
    }

    #[track_caller]
    pub fn data(&self, name: &str) -> TensorData {
        self.0.get(name).unwrap_or_else(|| panic!("there is no {name}")).clone()
    }

    #[track_caller]
    pub fn values(&self, name: &str) -> Vec<f32> {
        self.data(name).iter().collect()
    }

    #[track_caller]
    pub fn tensor<const D: usize>(&self, name: &str, device: &Device) -> Tensor<D> {
        Tensor::from_data(self.data(name), device).set_require_grad(device.is_autodiff())
    }

    pub fn selection(&self, name: &str) -> Selection {
        let (flags, dims) = (self.values(name), self.data(name).shape().dims());
        Selection::from_fn(dims, |row, at| flags[row * dims[1] + at] > 0.0)
    }

    /// Gives each parameter the tensor that `name` finds for its path.
    pub fn fill<M: Module>(&self, module: M, name: impl Fn(String) -> Option<String>) -> M {
        module.map(&mut Filler { reference: self, name: &name, path: Vec::new() })
    }

    #[track_caller]
    pub fn assert_matches<const D: usize>(&self, name: &str, ours: Tensor<D>) {
        assert_close(name, &values(ours), &self.values(name));
    }
}

struct Filler<'a> {
    reference: &'a Reference,
    name: &'a dyn Fn(String) -> Option<String>,
    path: Vec<String>,
}

impl ModuleMapper for Filler<'_> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let Some(name) = (self.name)(self.path.join(".")) else { return param };
        param.map(|old| self.reference.tensor(&name, &old.device()))
    }
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}

/// To 1e-4, of the largest value if that is above 1.
#[track_caller]
pub fn assert_close(name: &str, ours: &[f32], expected: &[f32]) {
    let (distance, scale) = (distance(ours, expected), expected.iter().fold(1.0, |most, value| value.abs().max(most)));
    assert!(distance <= 1e-4 * scale, "{name} is off by {distance}, at a scale of {scale}");
}
