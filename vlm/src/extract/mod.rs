//! Region features of pictures, and features of a video's windows, and the file that stores them.
//!
//! ```no_run
//! use vlm::extract::{Extraction, Selecting};
//!
//! let detector = vlm::Detector::load("facebook/detr-resnet-50")?;
//! Extraction::new("photos").store_regions(&detector, Selecting::default(), "regions.tsv", |outcome| println!("{outcome:?}"))?;
//! # Ok::<(), vlm::Error>(())
//! ```

mod detector;
mod drawing;
mod folder;
mod windows;

use std::path::Path;

pub use detector::{Detection, Detections, Detector};
pub use folder::{Extraction, Selecting};
pub use windows::WindowExtractor;

/// The detector that `vlm regions` uses unless told otherwise.
pub const DEFAULT_DETECTOR: &str = "facebook/detr-resnet-50";
/// The network that `vlm regions --motion` looks at single frames with, unless told otherwise.
pub const DEFAULT_FRAME_ENCODER: &str = "microsoft/resnet-50";

/// Stored files and models hold this, so it must stay as it is.
fn named(kind: &str, model: &Path, hub: &crate::Hub) -> crate::Result<String> {
    Ok(format!("{kind} {}", &vlm_models::fingerprint(model, hub)?[..12]))
}
