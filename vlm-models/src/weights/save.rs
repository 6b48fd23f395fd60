use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::tensor::{Bool, Int, Tensor, TensorData};
use safetensors::{Dtype, View};
use serde_json::Value;
use vlm_data::files::{folder_of, read_json};

use super::{Bindings, Checkpoint, FORMAT};
use crate::{Error, Result};

/// Writes a model's folder, whole or not at all: its small `files`, and `module` as safetensors.
///
/// With an `origin`, tensors get the names and shapes that they were loaded from, and its tensors that were not loaded are
/// copied. Without one, they get the module's own.
pub(crate) fn save(
    module: &impl Module,
    origin: Option<(&Bindings, &Checkpoint)>,
    files: &[(&OsStr, Vec<u8>)],
    folder: &Path,
) -> Result<()> {
    if vlm_core::is_rounded(module) {
        return Err(Error::Save("its weights were rounded; load it with `Precision::F32`".into()));
    }
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::content(folder, "is not empty; save the model to a new folder"));
    }
    let mut collector = Collector {
        bindings: origin.map(|it| it.0),
        path: Vec::new(),
        tensors: BTreeMap::new(),
        strangers: Vec::new(),
    };
    module.visit(&mut collector);
    if let Some(path) = collector.strangers.first() {
        return Err(Error::Save(format!("its `{path}` has no place in the checkpoint that it was loaded from")));
    }
    for (name, stored) in origin.iter().flat_map(|(_, checkpoint)| &checkpoint.tensors) {
        if let (Some(float), false) = (stored.float, collector.tensors.contains_key(name)) {
            let values = float.decode(stored.bytes().map_err(vlm_data::Error::reading(&stored.path))?, &stored.shape);
            collector.tensors.insert(
                name.clone(),
                Stack { dtype: Dtype::F32, shape: stored.shape.clone(), parts: [(0, values)].into() },
            );
        }
    }
    // transformers refuses a file whose metadata does not name its framework.
    let metadata = [("format", "pt"), FORMAT].map(|(key, value)| (key.to_owned(), value.to_owned()));

    let write = || {
        let parent = folder_of(folder);
        fs::create_dir_all(parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        for (path, content) in files.iter().map(|(name, content)| (scratch.path().join(name), content)) {
            fs::create_dir_all(folder_of(&path)).and_then(|()| fs::write(&path, content))?;
        }
        let weights = scratch.path().join("model.safetensors");
        safetensors::serialize_to_file(collector.tensors, Some(metadata.into()), &weights)
            .map_err(std::io::Error::other)?;
        // safetensors makes its file private, which a service under another account could not read.
        fs::set_permissions(weights, scratch.path().join("config.json").metadata()?.permissions())?;
        fs::rename(scratch.path(), folder)
    };
    Ok(write().map_err(vlm_data::Error::writing(folder))?)
}

/// The small files that go with saved weights. A config is made to say that those are f32, or transformers would round them as it loads.
pub(crate) fn read_companions<'a>(
    files: impl Iterator<Item = (&'a OsStr, &'a PathBuf)>,
) -> Result<Vec<(&'a OsStr, Vec<u8>)>> {
    fn widen(config: &mut Value) {
        for (key, value) in config.as_object_mut().into_iter().flatten() {
            if ["dtype", "torch_dtype"].contains(&key.as_str()) && value.is_string() {
                *value = "float32".into()
            } else {
                widen(value)
            }
        }
    }

    let read = |(name, path): (&'a OsStr, &PathBuf)| {
        if name != "config.json" {
            return Ok((name, fs::read(path).map_err(vlm_data::Error::reading(path))?));
        }
        let mut config = read_json(path)?;
        widen(&mut config);
        Ok((name, format!("{config:#}\n").into()))
    };
    files.map(read).collect()
}

struct Collector<'a> {
    bindings: Option<&'a Bindings>,
    path: Vec<String>,
    tensors: BTreeMap<String, Stack>,
    /// The paths of parameters that have no binding.
    strangers: Vec<String>,
}

impl Collector<'_> {
    fn add(&mut self, id: ParamId, dtype: Dtype, data: TensorData) {
        let (name, part, shape) = match self.bindings.map(|bindings| bindings.0.get(&id)) {
            Some(None) => return self.strangers.push(self.path.join(".")),
            Some(Some((key, shape))) => (key.name.clone(), key.part, shape.clone()),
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
