//! Where models run. Only this module and `ops::cpu` name a backend.

mod choice;
mod probe;

use burn::tensor::Device;
pub use choice::DeviceChoice;
pub use probe::{DeviceInfo, Hardware, devices, has_queue};

/// The CPU, on the default backend. It is always there.
pub fn host() -> Device {
    Device::flex()
}
