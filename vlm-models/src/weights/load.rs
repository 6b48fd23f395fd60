use std::collections::{BTreeMap, HashSet};

use burn::module::{Module, ModuleMapper, Param, ParamId};
use burn::tensor::{Bool, Device, Int, Tensor, TensorData};
use vlm_core::Init;
use vlm_core::layers::Convolution;

use super::checkpoint::damaged;
use super::edits::made_name;
use super::key_map::Key;
use super::stored::Stored;
use super::{Checkpoint, KeyMap};
use crate::{Error, Result};

/// For each parameter, the tensor that it came from, and that tensor's shape in the checkpoint.
#[derive(Debug, Default)]
pub(crate) struct Bindings(pub(super) BTreeMap<ParamId, (Key, Vec<usize>)>);

impl Bindings {
    /// The parameters that share their values in the checkpoint with another.
    pub fn tied(&self) -> Vec<ParamId> {
        let sharers =
            |key: &Key| self.0.values().filter(|(other, _)| (&other.name, other.part) == (&key.name, key.part)).count();
        self.0.iter().filter(|(_, (key, _))| sharers(key) > 1).map(|(&id, _)| id).collect()
    }
}

/// Gives every parameter of `module` its tensor. Each is converted when it is first used.
///
/// Fails on a tensor that is missing, of the wrong shape, or unused and not ignored.
pub(crate) fn load<M: Module>(module: M, checkpoint: &Checkpoint, keys: &KeyMap) -> Result<(M, Bindings)> {
    let mut loader =
        Loader { checkpoint, keys, path: Vec::new(), used: HashSet::new(), bindings: Ok(Bindings::default()) };
    let module = module.map(&mut loader);
    let bindings = loader.bindings?;

    let unused: Vec<String> =
        checkpoint.names().filter(|name| !loader.used.contains(*name) && !keys.ignores(name)).map(Into::into).collect();
    if !unused.is_empty() {
        return Err(Error::UnusedTensors { path: checkpoint.path.clone(), tensors: unused });
    }
    Ok((module, bindings))
}

struct Loader<'a> {
    checkpoint: &'a Checkpoint,
    keys: &'a KeyMap,
    path: Vec<String>,
    used: HashSet<String>,
    /// The first failure ends the work, since a mapper cannot return one.
    bindings: Result<Bindings>,
}

impl<'a> Loader<'a> {
    /// The current parameter's tensor, and its own share of the bytes.
    fn find(&mut self, id: ParamId, shape: &[usize]) -> Result<(&'a Stored, String, bytes::Bytes)> {
        let path = self.path.join(".");
        let made = Some(made_name(&path)).filter(|name| self.checkpoint.tensors.contains_key(name));
        let key = made.map_or_else(|| self.keys.key(&path), |name| Key { name, part: 0, parts: 1 });
        let Key { name, part, parts } = key.clone();
        let stored = self.checkpoint.tensors.get(&name);
        let stored =
            stored.ok_or_else(|| Error::MissingTensor { path: self.checkpoint.path.clone(), tensor: name.clone() })?;
        let mut whole = shape.to_vec();
        whole[0] *= parts;
        if flattened(&stored.shape) != flattened(&whole) {
            let problem = format!(
                "the tensor `{name}` has shape {:?}, where the config needs {whole:?}; check that config.json belongs with these weights",
                stored.shape
            );
            return Err(Error::content(&stored.path, problem));
        }
        let bytes = stored.bytes().map_err(|cause| damaged(&stored.path, format!("`{name}`: {cause}")))?;
        let length = bytes.len() / parts;
        self.used.insert(name.clone());
        if let Ok(bindings) = &mut self.bindings {
            bindings.0.insert(id, (key, stored.shape.clone()));
        }
        Ok((stored, name, bytes.slice(part * length..(part + 1) * length)))
    }

    fn floats<const D: usize>(&mut self, param: &Param<Tensor<D>>) -> Result<Param<Tensor<D>>> {
        let shape: [usize; D] = param.lazy_shape().dims();
        let (stored, name, bytes) = self.find(param.id, &shape)?;
        let float = stored.float.ok_or_else(|| {
            let problem =
                format!("the tensor `{name}` is not f32, f16, bf16 or f64; use a checkpoint that is not quantised");
            Error::content(&stored.path, problem)
        })?;
        let is_kernel = D == 2 && self.path.last().is_some_and(|field| field == Convolution::KERNEL);
        let kernel = match stored.shape[..] {
            [outputs, inputs, rows, cols] => Some([outputs, inputs, 1, rows * cols]),
            [outputs, inputs, frames, rows, cols] => Some([outputs, inputs, frames, rows * cols]),
            _ => None,
        };
        let kernel = kernel.filter(|&[_, _, frames, cells]| is_kernel && frames * cells > 1);
        let loaded = Init::deferred(param.id, shape, &param.lazy_device(), move || match kernel {
            None => float.decode(bytes, &shape),
            // PyTorch puts a kernel's channels and frames before its cells, and a `Convolution` after them.
            Some(kernel) => Tensor::<4>::from_data(float.decode(bytes, &kernel), &vlm_core::host())
                .permute([0, 3, 2, 1])
                .reshape(shape)
                .into_data(),
        });
        Ok(if self.keys.keeps_frozen { param.clone().transform_for_load(loaded.val(), param.id) } else { loaded })
    }

    /// Only users' own parts have these. They are saved as i64.
    fn integers<const D: usize>(&mut self, id: ParamId, shape: [usize; D], device: &Device) -> Result<Tensor<D, Int>> {
        let (stored, name, bytes) = self.find(id, &shape)?;
        if stored.float.is_some() || bytes.len() != shape.iter().product::<usize>() * size_of::<i64>() {
            return Err(damaged(&stored.path, format!("`{name}` is not i64")));
        }
        let values = bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes);
        Ok(Tensor::from_data(TensorData::new(values.collect(), shape), device))
    }

    fn replace<P>(&mut self, param: P, load: impl FnOnce(&mut Self, &P) -> Result<P>) -> P {
        if self.bindings.is_err() {
            return param;
        }
        load(self, &param).unwrap_or_else(|error| {
            self.bindings = Err(error);
            param
        })
    }
}

/// The first size that is not 1, and the product of the rest. A convolution's kernel and the
/// matrix over flattened patches agree in these, and a transposed matrix does not.
fn flattened(shape: &[usize]) -> (usize, usize) {
    let mut sizes = shape.iter().copied().skip_while(|&size| size == 1);
    (sizes.next().unwrap_or(1), sizes.fold(1, usize::saturating_mul))
}

impl ModuleMapper for Loader<'_> {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.replace(param, Self::floats)
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        self.replace(param, |loader, param| {
            Ok(Param::initialized(param.id, loader.integers(param.id, param.dims(), &param.device())?))
        })
    }

    fn map_bool<const D: usize>(&mut self, param: Param<Tensor<D, Bool>>) -> Param<Tensor<D, Bool>> {
        self.replace(param, |loader, param| {
            Ok(Param::initialized(param.id, loader.integers(param.id, param.dims(), &param.device())?.bool()))
        })
    }
}
