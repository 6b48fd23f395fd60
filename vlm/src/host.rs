//! Work on finished vectors, which is too small to gain from a GPU.

use burn::tensor::{Device, Tensor, TensorData};

pub(crate) fn device() -> Device {
    Device::flex()
}

/// There must be a row, and all must have one width.
pub(crate) fn matrix(rows: impl IntoIterator<Item = impl AsRef<[f32]>>) -> Tensor<2> {
    let rows: Vec<_> = rows.into_iter().collect();
    let rows: Vec<&[f32]> = rows.iter().map(AsRef::as_ref).collect();
    Tensor::from_data(TensorData::new(rows.concat(), [rows.len(), rows[0].len()]), &device())
}
