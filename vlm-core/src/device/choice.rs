use std::fmt;
use std::str::FromStr;

use burn::tensor::Device;

use super::host;
use super::probe::{self, Found, Hardware};
use crate::{Error, Result};

/// Where to run, as a user says it: `auto`, `cpu`, `ndarray`, `wgpu[:N]` or `cuda[:N]`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The best real GPU that this build can use, and otherwise the CPU. Never a software adapter.
    #[default]
    Auto,
    /// The CPU, with the tuned kernels.
    Cpu,
    /// The CPU, through burn's ndarray backend. It needs the feature `ndarray`.
    NdArray,
    /// An adapter of Vulkan, Metal or DirectX 12, counted from the fastest kind. It needs the feature `wgpu`.
    Wgpu(usize),
    /// An NVIDIA GPU. It needs the feature `cuda`.
    Cuda(usize),
}

impl DeviceChoice {
    /// The burn device, once it has been seen to compute.
    ///
    /// # Errors
    ///
    /// If its backend is not in this build, or it is absent or does not work. [`Auto`](Self::Auto) never fails.
    pub fn open(self) -> Result<Device> {
        let (feature, is_built, remedy) = match self {
            Self::Auto => {
                let mut gpus = probe::find().filter(|found| Hardware::of(&found.device).is_real_gpu());
                return Ok(gpus.find_map(|found| found.open().ok()).unwrap_or_else(host));
            }
            Self::Cpu => return Ok(host()),
            Self::NdArray => ("ndarray", cfg!(feature = "ndarray"), ""),
            Self::Wgpu(_) => {
                ("wgpu", cfg!(feature = "wgpu-untuned"), "install the GPU's Vulkan, Metal or DirectX 12 driver")
            }
            Self::Cuda(_) => ("cuda", cfg!(feature = "cuda"), "install NVIDIA's driver and the CUDA toolkit"),
        };
        let problem = if !is_built {
            format!("is not in this build; build with `--features {feature}`")
        } else {
            match probe::find().find(|found| found.choice == self).map(Found::open) {
                Some(Ok(device)) => return Ok(device),
                Some(Err(cause)) => format!("does not work ({cause}); {remedy}"),
                None => format!("is not on this machine; {remedy}"),
            }
        };
        let others: Vec<_> = probe::find().filter(|it| it.choice != self).map(|it| it.choice.to_string()).collect();
        Err(Error::Device(format!("the device {self} {problem}, or choose from: {}", others.join(", "))))
    }

    /// The choice that opens `device`, if there is one.
    pub fn of(device: &Device) -> Option<Self> {
        if *device == host() {
            Some(Self::Cpu)
        } else {
            probe::find().find(|it| it.device == *device).map(|it| it.choice)
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Cpu => f.pad("cpu"),
            Self::NdArray => f.pad("ndarray"),
            Self::Wgpu(index) => f.pad(&format!("wgpu:{index}")),
            Self::Cuda(index) => f.pad(&format!("cuda:{index}")),
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (backend, index) =
            text.split_once(':').map_or((text, None), |(backend, index)| (backend, Some(index.parse())));
        match (&*backend.to_ascii_lowercase(), index) {
            ("auto", None) => Ok(Self::Auto),
            ("cpu", None) => Ok(Self::Cpu),
            ("ndarray", None) => Ok(Self::NdArray),
            ("wgpu", None) => Ok(Self::Wgpu(0)),
            ("cuda", None) => Ok(Self::Cuda(0)),
            ("wgpu", Some(Ok(index))) => Ok(Self::Wgpu(index)),
            ("cuda", Some(Ok(index))) => Ok(Self::Cuda(index)),
            _ => Err(Error::Device(format!("{text:?} is no device; use auto, cpu, ndarray, wgpu[:N] or cuda[:N]"))),
        }
    }
}
