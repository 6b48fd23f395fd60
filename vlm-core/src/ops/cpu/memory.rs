//! How tensors and the kernels share memory.

use std::mem::MaybeUninit;
use std::ops::Deref;

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::{AllocationProperty, Bytes, DType, Tensor, TensorData};
use burn_std::{AccessError, AccessPolicy, AllocationController};
use vlm_kernels::Buffer;

use super::runs_on;

/// A tensor's values in row-major order, copied only if they were strided.
#[derive(Clone)]
pub(super) struct Host(FlexTensor);

impl Host {
    pub fn of<const D: usize>(tensor: &Tensor<D>) -> Option<Self> {
        if tensor.dtype() != DType::F32 || tensor.dims().contains(&0) || !runs_on(&tensor.device()) {
            return None;
        }
        let flex = tensor.clone().try_into_primitive::<Flex>().ok()?;
        Some(Self(if flex.as_slice::<f32>().is_some() { flex } else { flex.to_contiguous() }))
    }

    pub fn of_optional<const D: usize>(tensor: &Option<Tensor<D>>) -> Option<Option<Self>> {
        tensor.as_ref().map_or(Some(None), |tensor| Self::of(tensor).map(Some))
    }
}

impl Deref for Host {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.as_slice().expect("the tensor is contiguous f32")
    }
}

/// Takes over the buffer, which burn may change in place, and which goes back for reuse when the tensor is dropped.
#[allow(unsafe_code, reason = "burn takes foreign memory in no other way")]
pub(super) fn tensor<const D: usize>(values: Buffer, shape: [usize; D]) -> Tensor<D> {
    let length = size_of_val(&*values);
    // SAFETY: all of the buffer's bytes are initialised.
    let bytes = unsafe { Bytes::from_controller(Box::new(Lent(values)), length) };
    Tensor::from_primitive::<Flex>(FlexTensor::from_data(TensorData::from_bytes(bytes, shape, DType::F32)))
}

struct Lent(Buffer);

#[allow(unsafe_code, reason = "as above")]
impl AllocationController for Lent {
    fn alloc_align(&self) -> usize {
        align_of::<u128>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Other
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        // SAFETY: these are the buffer's own bytes, borrowed with it.
        Ok(unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), size_of_val(&*self.0)) })
    }

    unsafe fn memory_mut(&mut self, _: AccessPolicy) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        let length = size_of_val(&*self.0);
        // SAFETY: the same; the caller leaves them initialised, and any bytes make an f32.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), length) })
    }
}
