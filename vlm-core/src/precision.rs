use std::fmt;

use burn::tensor::{DType, Device};
use vlm_kernels::{Format, Isa};

use crate::ops::cpu;
use crate::{Hardware, Training, host};

/// The numbers that products multiply. Sums, norms and everything between layers stay f32.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// bf16 on a CPU and f16 on a GPU, where the hardware has them, and f32 elsewhere. Convolutions stay f32.
    #[default]
    Auto,
    /// The reference's own numbers, except on a GPU's tensor cores, where burn rounds f32 operands to 11 bits.
    F32,
    /// Twice as fast, in half the memory. A CPU without the instructions emulates them, more slowly than f32.
    Bf16,
    /// For GPUs. It has three more bits than bf16, and overflows at 65,504.
    F16,
}

impl Precision {
    /// The precision that is used on `device`; never [`Auto`](Self::Auto).
    ///
    /// It is f32 where the device lacks the one that is asked for, or tracks gradients.
    pub fn resolve(self, device: &Device) -> Self {
        if cpu::runs_on(device) { self.format().into() } else { self.half_on(device).unwrap_or(Self::F32) }
    }

    /// The precision of the products in training on `device`. f16 would need its gradients scaled, and so is never used; on a GPU, bf16 must be asked for.
    pub fn resolve_for_training(self, device: &Device) -> Self {
        if *device == host() {
            return self.format().into();
        }
        let is_offered = Hardware::of(device) != Hardware::Cpu && device.supports_dtype(DType::BF16);
        if self == Self::Bf16 && is_offered { Self::Bf16 } else { Self::F32 }
    }

    /// The half precision that it comes to on a GPU, if any.
    pub(crate) fn half_on(self, device: &Device) -> Option<Self> {
        let is_wanted = |half: &Self| self == Self::Auto || self == *half;
        let is_offered = |half: &Self| {
            (!device.is_autodiff() || self == Self::Bf16 && Training::is_running())
                && Hardware::of(device) != Hardware::Cpu
                && device.supports_dtype(half.dtype())
        };
        // Older NVIDIA cards report bf16, and have tensor cores for f16 alone.
        [Self::F16, Self::Bf16].into_iter().filter(is_wanted).find(is_offered)
    }

    /// For the CPU kernels.
    pub(crate) fn format(self) -> Format {
        match self {
            Self::Auto if Isa::best().has_bf16() => Format::Bf16,
            Self::Auto | Self::F32 | Self::F16 => Format::F32,
            Self::Bf16 => Format::Bf16,
        }
    }

    /// For any other device.
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Auto | Self::F32 => DType::F32,
            Self::Bf16 => DType::BF16,
            Self::F16 => DType::F16,
        }
    }
}

impl From<Format> for Precision {
    fn from(format: Format) -> Self {
        match format {
            Format::F32 => Self::F32,
            Format::Bf16 => Self::Bf16,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::F16 => "f16",
        })
    }
}
