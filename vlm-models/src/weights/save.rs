use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::tensor::{Bool, Int, Tensor, TensorData};
use safetensors::{Dtype, View};
use vlm_data::files::folder_of;

use super::{Bindings, FORMAT};
use crate::{Error, Result};

/// Writes a model's folder, whole or not at all: its small `files`, and `module` as safetensors.
///
/// Tensors get the names and shapes that they were loaded from, or without `bindings`, the module's own.
pub(crate) fn save(
    module: &impl Module,
    bindings: Option<&Bindings>,
    files: &[(&OsStr, Vec<u8>)],
    folder: &Path,
) -> Result<()> {
    if vlm_core::is_rounded(module) {
        return Err(Error::Save("its weights were rounded; load it with `Precision::F32`".into()));
    }
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::content(folder, "is not empty; save the model to a new folder"));
    }
    let mut collector = Collector { bindings, path: Vec::new(), tensors: BTreeMap::new() };
    module.visit(&mut collector);
    // transformers refuses a file whose metadata does not name its framework.
    let metadata = [("format", "pt"), FORMAT].map(|(key, value)| (key.to_owned(), value.to_owned()));

    let write = || {
        let parent = folder_of(folder);
        fs::create_dir_all(parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        files.iter().try_for_each(|(name, content)| fs::write(scratch.path().join(name), content))?;
        let weights = scratch.path().join("model.safetensors");
        safetensors::serialize_to_file(collector.tensors, Some(metadata.into()), &weights)
            .map_err(std::io::Error::other)?;
        // safetensors makes its file private, which a service under another account could not read.
        fs::set_permissions(weights, scratch.path().join("config.json").metadata()?.permissions())?;
        fs::rename(scratch.path(), folder)
    };
    Ok(write().map_err(vlm_data::Error::writing(folder))?)
}

struct Collector<'a> {
    bindings: Option<&'a Bindings>,
    path: Vec<String>,
    tensors: BTreeMap<String, Stack>,
}

impl Collector<'_> {
    fn add(&mut self, id: ParamId, dtype: Dtype, data: TensorData) {
        let (name, part, shape) = match self.bindings.map(|bindings| &bindings.0[&id]) {
            Some((key, shape)) => (key.name.clone(), key.part, shape.clone()),
            None => (self.path.join("."), 0, data.shape().to_vec()),
        };
        self.tensors.entry(name).or_insert(Stack { dtype, shape, parts: BTreeMap::new() }).parts.insert(part, data);
    }
}

impl ModuleVisitor for Collector<'_> {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.add(param.id, Dtype::F32, param.val().into_data().convert::<f32>());
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        self.add(param.id, Dtype::I64, param.val().into_data().convert::<i64>());
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        self.add(param.id, Dtype::I64, param.val().int().into_data().convert::<i64>());
    }
}

/// The parameters that make one tensor of the checkpoint.
struct Stack {
    dtype: Dtype,
    shape: Vec<usize>,
    parts: BTreeMap<usize, TensorData>,
}

impl View for Stack {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.parts.values().map(TensorData::as_bytes).collect::<Vec<_>>().concat().into()
    }

    fn data_len(&self) -> usize {
        self.parts.values().map(|part| part.as_bytes().len()).sum()
    }
}
