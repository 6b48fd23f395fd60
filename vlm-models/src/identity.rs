use std::path::Path;

use serde::{Deserialize, Serialize};
use vlm_data::picture::ImageProcessorConfig;

use crate::weights::{Checkpoint, fingerprint_of};
use crate::{Hub, ModelFiles, Result};

/// What decides the vector that a picture gets. Things that are made from such vectors store it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Identity {
    /// The model's Hub name, or its folder's whole path: where to look for it.
    pub name: String,
    /// A hash of the weights of the tower for pictures, whatever their file format and the precision in use.
    pub weights: String,
    /// How pictures are prepared.
    pub preprocessing: ImageProcessorConfig,
}

impl Identity {
    /// What `other` has that is not the same, if anything. The name does not count.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences =
            [(self.weights != other.weights, "weights"), (self.preprocessing != other.preprocessing, "preprocessing")];
        differences.into_iter().find_map(|(differs, what)| differs.then_some(what))
    }
}

/// A hash of all the weights of `model`: a lone file, a folder, or a name on the Hub.
///
/// # Errors
///
/// If they cannot be read.
pub fn fingerprint(model: &Path, hub: &Hub) -> Result<String> {
    let checkpoint =
        if model.is_file() { Checkpoint::open_file(model) } else { Checkpoint::open(&ModelFiles::open(model, hub)?) }?;
    fingerprint_of(checkpoint.names().collect(), &checkpoint)
}
