use burn::tensor::{Device, Tensor, TensorData};

/// The first takes the kernels, and the second ordinary burn operations.
pub fn devices() -> [Device; 2] {
    [Device::flex(), Device::flex().autodiff().gradient_checkpointing()]
}

pub fn tensor<const D: usize>(values: &[f32], shape: [usize; D], device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values.to_vec(), shape), device)
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter().collect()
}

#[track_caller]
pub fn assert_close(ours: &[f32], expected: &[f32]) {
    assert_eq!(ours.len(), expected.len());
    assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{ours:?} is not {expected:?}");
}
