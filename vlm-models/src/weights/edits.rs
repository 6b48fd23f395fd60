//! Reading and rearranging a checkpoint, for a model whose parameters are not simply its tensors.

use super::Checkpoint;
use super::checkpoint::damaged;
use super::stored::{Float, Location, Stored};
use crate::{Error, Result};

/// What a tensor is called that was made for the parameter at `path`.
pub(super) fn made_name(path: &str) -> String {
    format!("made for {path}")
}

impl Checkpoint {
    pub fn has(&self, start: &str) -> bool {
        self.names().any(|name| name.starts_with(start))
    }

    pub fn rename(&mut self, change: impl Fn(&str) -> String) {
        self.tensors = std::mem::take(&mut self.tensors).into_iter().map(|(name, it)| (change(&name), it)).collect();
    }

    /// Takes `prefix` off the names that have it.
    pub fn strip(&mut self, prefix: &str) {
        self.rename(|name| name.strip_prefix(prefix).unwrap_or(name).into());
    }

    fn get(&self, name: &str) -> Result<&Stored> {
        self.tensors.get(name).ok_or_else(|| Error::MissingTensor { path: self.path.clone(), tensor: name.into() })
    }

    /// A tensor's size along `axis`.
    pub fn size(&self, name: &str, axis: usize) -> Result<usize> {
        self.get(name)?
            .shape
            .get(axis)
            .copied()
            .ok_or_else(|| damaged(&self.path, format!("`{name}` has too few axes")))
    }

    /// Reads the same values in another shape, if they are as many.
    pub fn reshape(&mut self, name: &str, shape: &[usize]) {
        let count = |shape: &[usize]| shape.iter().copied().fold(1, usize::saturating_mul);
        self.tensors
            .get_mut(name)
            .into_iter()
            .filter(|it| count(&it.shape) == count(shape))
            .for_each(|it| it.shape = shape.into());
    }

    /// One row of a matrix that is `width` wide, or as row 0, a vector.
    pub fn row(&self, name: &str, row: usize, width: usize) -> Result<Vec<f32>> {
        let stored = self.get(name)?;
        let bytes = stored.bytes().map_err(|cause| damaged(&stored.path, cause))?;
        let values =
            stored.float.filter(|_| stored.shape.last() == Some(&width)).map(|it| it.decode(bytes, &stored.shape));
        let values: Vec<f32> = values.iter().flat_map(|it| it.iter().skip(row * width).take(width)).collect();
        if values.len() == width {
            return Ok(values);
        }
        let problem = format!(
            "the tensor `{name}` has no row {row} of {width} numbers; check that config.json belongs with these weights"
        );
        Err(Error::content(&stored.path, problem))
    }

    /// Whether it has both tensors, and they differ.
    pub fn differ(&self, first: &str, second: &str) -> bool {
        let bytes = |name| self.get(name).ok().map(|it| it.bytes().ok());
        bytes(first).zip(bytes(second)).is_some_and(|(first, second)| first != second)
    }

    /// Gives the parameter at `path` these rows, in place of any tensor.
    pub fn make(&mut self, path: &str, rows: &[Vec<f32>]) {
        self.put(made_name(path), rows);
    }

    /// Adds or replaces a tensor.
    pub fn put(&mut self, name: String, rows: &[Vec<f32>]) {
        let bytes: Vec<u8> = rows.iter().flatten().flat_map(|value| value.to_le_bytes()).collect();
        let (shape, location) = (vec![rows.len(), rows[0].len()], Location::Memory(bytes.into()));
        self.tensors.insert(name, Stored { path: self.path.clone().into(), shape, float: Some(Float::F32), location });
    }
}
