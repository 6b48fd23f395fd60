use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

#[cfg(feature = "wgpu-untuned")]
use burn::tensor::DeviceKind;
#[cfg(any(feature = "cuda", feature = "wgpu-untuned"))]
use burn::tensor::DeviceType;
use burn::tensor::{Device, Tensor};

use super::{DeviceChoice, host};
use crate::{Precision, ops};

/// What does a device's arithmetic, from the slowest kind to the fastest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hardware {
    /// The CPU, standing in for a GPU.
    Software,
    /// The CPU.
    Cpu,
    /// A GPU that shares the CPU's memory.
    IntegratedGpu,
    /// A GPU with its own.
    Gpu,
}

impl Hardware {
    /// That of `device`. One that this library did not find, such as an application's own, is taken for a GPU.
    pub fn of(device: &Device) -> Self {
        #[cfg(feature = "wgpu-untuned")]
        if *device == Device::wgpu(DeviceKind::Cpu) {
            return Self::Software;
        } else if (0..8).any(|index| *device == Device::wgpu(DeviceKind::IntegratedGpu(index))) {
            return Self::IntegratedGpu;
        }
        if *device == host() || ndarray().as_ref() == Some(device) { Self::Cpu } else { Self::Gpu }
    }

    pub(super) fn is_real_gpu(self) -> bool {
        self > Self::Cpu
    }
}

/// Whether work for `device` waits in a queue of the thread that gave it, as for a GPU, and is not done on that thread.
pub fn has_queue(device: &Device) -> bool {
    Hardware::of(device) != Hardware::Cpu
}

impl std::fmt::Display for Hardware {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(match self {
            Self::Software => "software",
            Self::Cpu => "CPU",
            Self::IntegratedGpu => "integrated GPU",
            Self::Gpu => "GPU",
        })
    }
}

/// A device that works.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// How to ask for it.
    pub choice: DeviceChoice,
    /// Its kind.
    pub hardware: Hardware,
    /// A GPU's own name, or the instructions that the CPU kernels use.
    pub name: String,
    /// What [`Precision::Auto`] is on it.
    pub precision: Precision,
}

/// Every device that this build can use on this machine. Each is started, and tried.
pub fn devices() -> Vec<DeviceInfo> {
    let describe = |found: &Found| {
        let device = found.open().ok()?;
        let name = match found.choice {
            DeviceChoice::Cpu => ops::instruction_set().into(),
            #[cfg(any(feature = "cuda", feature = "wgpu-untuned"))]
            DeviceChoice::Wgpu(_) | DeviceChoice::Cuda(_) => device.identity().map(|it| it.name).unwrap_or_default(),
            _ => "burn's ndarray".into(),
        };
        Some(DeviceInfo {
            choice: found.choice,
            hardware: Hardware::of(&device),
            name,
            precision: Precision::Auto.resolve(&device),
        })
    };
    find().filter_map(describe).collect()
}

/// A device that a driver lists.
pub(super) struct Found {
    pub choice: DeviceChoice,
    pub device: Device,
}

/// Every device, with the GPUs in order of preference. A driver is asked once, and only if the list is read that far.
pub(super) fn find() -> impl Iterator<Item = &'static Found> {
    static CPUS: LazyLock<Vec<Found>> = LazyLock::new(|| {
        let ndarray = ndarray().map(|device| Found { choice: DeviceChoice::NdArray, device });
        [Found { choice: DeviceChoice::Cpu, device: host() }].into_iter().chain(ndarray).collect()
    });
    #[cfg(feature = "cuda")]
    static CUDA: LazyLock<Vec<Found>> = LazyLock::new(|| enumerate(DeviceType::Cuda, DeviceChoice::Cuda));
    #[cfg(feature = "wgpu-untuned")]
    static WGPU: LazyLock<Vec<Found>> = LazyLock::new(|| enumerate(DeviceType::Wgpu, DeviceChoice::Wgpu));

    let lists = [
        &CPUS,
        #[cfg(feature = "cuda")]
        &CUDA,
        #[cfg(feature = "wgpu-untuned")]
        &WGPU,
    ];
    lists.into_iter().flat_map(|list| list.iter())
}

#[cfg(any(feature = "cuda", feature = "wgpu-untuned"))]
fn enumerate(backend: DeviceType, choice: fn(usize) -> DeviceChoice) -> Vec<Found> {
    let mut devices = Device::enumerate(backend).into_vec();
    devices.sort_by_key(|device| std::cmp::Reverse(Hardware::of(device)));
    devices.into_iter().enumerate().map(|(index, device)| Found { choice: choice(index), device }).collect()
}

fn ndarray() -> Option<Device> {
    cfg_select! {
        feature = "ndarray" => {
            #[expect(deprecated, reason = "users still ask for it")]
            Some(Device::ndarray())
        }
        _ => None,
    }
}

impl Found {
    /// Runs one kernel, which finds a missing compiler or maths library too. burn reports most such faults by panicking.
    pub fn open(&self) -> Result<Device, String> {
        let trial = || Tensor::<1>::from_floats([0.0, 0.0], &self.device).exp().try_into_data();
        match catch_unwind(AssertUnwindSafe(trial)) {
            Ok(Ok(ones)) if ones.iter::<f32>().all(|one| (one - 1.0).abs() < 1e-3) => Ok(self.device.clone()),
            Ok(Ok(_)) => Err("it computes wrongly".into()),
            Ok(Err(cause)) => Err(cause.to_string()),
            Err(panic) => Err(panic.downcast_ref::<String>().cloned().unwrap_or_else(|| "it does not start".into())),
        }
    }
}
