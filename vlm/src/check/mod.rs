//! The properties that the built-in parts are tested for, to run on your own.
//!
//! Give a few different samples, with clips or lists of regions of unequal length. Each check
//! returns [`Error::Check`](crate::Error::Check) with what went wrong, and changes nothing.

mod gradients;
mod leaks;
mod mixing;
mod outputs;
mod padding;

use vlm_core::{Model, Part};
use vlm_data::Sample;
use vlm_objectives::Task;

pub use gradients::{GradientReport, gradients};
pub use leaks::{hidden_content, later_tokens};
pub use mixing::mixing;
pub use padding::{neighbours, padding};

use crate::Result;

/// Runs every check; [`hidden_content`] only if the vision encoder's profile says that it hides.
///
/// # Errors
///
/// The first that fails.
pub fn all<M: Model + Part>(task: &Task<M>, samples: &[Sample]) -> Result<()> {
    neighbours(task.model(), samples)?;
    padding(task, samples)?;
    mixing(task.model(), samples)?;
    if task.model().profile().vision.hides {
        hidden_content(task.model(), samples)?;
    }
    later_tokens(task.model(), samples)?;
    gradients(task, samples).map(drop)
}
