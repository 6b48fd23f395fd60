use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Tensor, TensorData};
use safetensors::{Dtype, View};

use super::{Bindings, FORMAT};
use crate::Result;

/// Writes `module` as f32 safetensors, with the names and shapes that it was loaded from.
pub(crate) fn save(module: &impl Module, bindings: &Bindings, path: &Path) -> Result<()> {
    let mut collector = Collector { bindings, tensors: BTreeMap::new() };
    module.visit(&mut collector);
    // transformers refuses a file whose metadata does not name its framework.
    let metadata = [("format", "pt"), FORMAT].map(|(key, value)| (key.to_owned(), value.to_owned()));
    safetensors::serialize_to_file(collector.tensors, Some(metadata.into()), path)
        .map_err(|cause| vlm_data::Error::writing(path)(std::io::Error::other(cause)).into())
}

struct Collector<'a> {
    bindings: &'a Bindings,
    tensors: BTreeMap<&'a str, Stack<'a>>,
}

impl ModuleVisitor for Collector<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let (key, shape) = &self.bindings.0[&param.id];
        let stack = self.tensors.entry(&key.name).or_insert(Stack { shape, parts: BTreeMap::new() });
        stack.parts.insert(key.part, param.val().into_data().convert::<f32>());
    }
}

/// The parameters that make one tensor of the checkpoint.
struct Stack<'a> {
    shape: &'a [usize],
    parts: BTreeMap<usize, TensorData>,
}

impl View for Stack<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.parts.values().map(TensorData::as_bytes).collect::<Vec<_>>().concat().into()
    }

    fn data_len(&self) -> usize {
        self.parts.values().map(|part| part.as_bytes().len()).sum()
    }
}
