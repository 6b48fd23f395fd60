use std::fmt;

use burn::tensor::Device;
use vlm_kernels::{Format, Isa};

use crate::ops::cpu;

/// The numbers that products multiply. Sums, norms and everything between layers stay f32.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// bf16 where the hardware has instructions for it, and f32 elsewhere. Convolutions stay f32.
    #[default]
    Auto,
    /// The reference's own numbers.
    F32,
    /// Twice as fast, in half the memory. A CPU without the instructions emulates them, more slowly than f32.
    Bf16,
}

impl Precision {
    /// The precision that is used on `device`; never [`Auto`](Self::Auto).
    ///
    /// Only the CPU kernels have bf16, so any other device, and one that tracks gradients, uses f32.
    pub fn resolve(self, device: &Device) -> Self {
        if cpu::runs_on(device) { self.format().into() } else { Self::F32 }
    }

    pub(crate) fn format(self) -> Format {
        match self {
            Self::Auto if Isa::best().has_bf16() => Format::Bf16,
            Self::Auto | Self::F32 => Format::F32,
            Self::Bf16 => Format::Bf16,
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
        })
    }
}
