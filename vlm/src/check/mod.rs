//! The properties that the built-in parts are tested for, to run on your own.
//!
//! Give a few samples whose texts, and clips or lists of regions, differ in length. Each check
//! returns [`Error::Check`](crate::Error::Check) with what went wrong, and changes nothing.

mod gradients;
mod leaks;
mod outputs;
mod padding;

use vlm_core::{Model, Part};
use vlm_data::Sample;
use vlm_objectives::Task;

pub use gradients::{GradientReport, gradients};
pub use leaks::{hidden_content, later_tokens};
pub use padding::{neighbours, padding};

use crate::Result;

/// Runs every check.
///
/// # Errors
///
/// The first that fails.
pub fn all<M: Model + Part>(task: &Task<M>, samples: &[Sample]) -> Result<()> {
    neighbours(task.model(), samples)?;
    padding(task, samples)?;
    hidden_content(task.model(), samples)?;
    later_tokens(task.model(), samples)?;
    gradients(task, samples).map(drop)
}
