use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use burn::tensor::{AllocationProperty, Bytes, DType, TensorData};
use half::{bf16, f16};
use memmap2::{Mmap, MmapOptions};

/// A tensor in a checkpoint file, not yet read.
pub(super) struct Stored {
    pub path: Arc<Path>,
    pub shape: Vec<usize>,
    /// `None` for anything but floating-point numbers.
    pub float: Option<Float>,
    pub location: Location,
}

pub(super) enum Location {
    Range { file: Arc<File>, offset: u64, length: usize },
    Pickle(pytorch_reader::Tensor),
    Memory(bytes::Bytes),
}

impl Stored {
    /// Each tensor gets a mapping of its own, so that its pages leave memory when it is dropped.
    pub fn bytes(&self) -> io::Result<bytes::Bytes> {
        match &self.location {
            Location::Range { file, offset, length } => {
                map(file, MmapOptions::new().offset(*offset).len(*length)).map(bytes::Bytes::from_owner)
            }
            Location::Memory(bytes) => Ok(bytes.clone()),
            Location::Pickle(tensor) => tensor.read().map(Into::into),
        }
    }
}

#[expect(unsafe_code, reason = "mapping lets an embedding table cost only the rows that are read")]
pub(super) fn map(file: &File, options: &MmapOptions) -> io::Result<Mmap> {
    // SAFETY: the file must not be rewritten in place while it is mapped. Cache blobs never are, this
    // library replaces files by renaming, and the documentation asks the same of users.
    unsafe { options.map(file) }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Float {
    F16,
    Bf16,
    F32,
    F64,
}

impl Float {
    /// Little-endian `bytes` as f32. A matrix that is f32 already is shared, not copied.
    pub fn decode(self, bytes: bytes::Bytes, shape: &[usize]) -> TensorData {
        fn widen<const N: usize>(bytes: &[u8], convert: impl Fn([u8; N]) -> f32) -> Vec<f32> {
            bytes.as_chunks().0.iter().copied().map(convert).collect()
        }

        let is_shareable =
            shape.len() > 1 && cfg!(target_endian = "little") && bytes.as_ptr().cast::<f32>().is_aligned();
        let values = match self {
            Self::F32 if is_shareable => {
                return TensorData::from_bytes(Bytes::from_shared(bytes, AllocationProperty::File), shape, DType::F32);
            }
            Self::F32 => widen(&bytes, f32::from_le_bytes),
            Self::F16 => widen(&bytes, |bytes| f16::from_le_bytes(bytes).to_f32_const()),
            Self::Bf16 => widen(&bytes, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            Self::F64 => widen(&bytes, |bytes| f64::from_le_bytes(bytes) as f32),
        };
        TensorData::new(values, shape)
    }
}
