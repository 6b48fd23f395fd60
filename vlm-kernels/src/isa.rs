use std::sync::LazyLock;

#[cfg(target_arch = "aarch64")]
use crate::simd::Neon;
use crate::simd::Portable;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};

/// An instruction set that this CPU has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Isa(pub(crate) Kind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Bf16(Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    Portable(Portable<4>),
    #[cfg(test)]
    WideModel(Portable<16>),
}

impl Isa {
    /// Every set that this CPU has, the fastest first.
    pub fn available() -> Vec<Self> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Kind::Avx512Bf16),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Kind::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Kind::Avx2),
            #[cfg(target_arch = "aarch64")]
            Neon::detect().map(Kind::Neon),
            Some(Kind::Portable(Portable)),
            #[cfg(test)]
            Some(Kind::WideModel(Portable)),
        ];
        kinds.into_iter().flatten().map(Self).collect()
    }

    /// The fastest set, unless the environment variable `VLM_ISA` has the [`name`](Self::name) of
    /// another that this CPU has.
    pub fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| {
            let (available, wanted) = (Isa::available(), std::env::var("VLM_ISA").unwrap_or_default());
            *available.iter().find(|isa| isa.name() == wanted).unwrap_or(&available[0])
        });
        *BEST
    }

    /// `avx512-bf16`, `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Bf16(_) => "avx512-bf16",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(_) => "neon",
            Kind::Portable(_) => "portable",
            #[cfg(test)]
            Kind::WideModel(_) => "wide model",
        }
    }

    /// Whether bf16 products are instructions. Elsewhere they are emulated, and slower than f32.
    pub fn has_bf16(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Bf16(_) => true,
            _ => false,
        }
    }
}

/// Evaluates `$body` with `$simd` bound to the set's own type, and `$E` to the format's, if one is given.
macro_rules! dispatch {
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::Avx512Bf16($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::Avx512($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::Avx2($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Kind::Neon($simd) => $body,
            $crate::isa::Kind::Portable($simd) => $body,
            #[cfg(test)]
            $crate::isa::Kind::WideModel($simd) => $body,
        }
    };
    ($isa:expr, $format:expr, |$simd:ident, $E:ident| $body:expr) => {
        dispatch!($isa, |$simd| match $format {
            $crate::Format::F32 => {
                type $E = $crate::format::F32;
                $body
            }
            $crate::Format::Bf16 => {
                type $E = $crate::format::Bf16;
                $body
            }
        })
    };
}
pub(crate) use dispatch;
