use burn::tensor::{Int, Tensor};

use crate::{Padding, Result};

/// A batch of visual input.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Visual {
    /// Normalised pictures, `[batch, channels, height, width]`.
    Pixels(Tensor<4>),
}

/// A batch of tokenized texts.
#[derive(Debug, Clone)]
pub struct Text {
    ids: Tensor<2, Int>,
    padding: Option<Padding>,
}

impl Text {
    /// Token ids of shape `[batch, length]`. Without padding, the model reads every position.
    ///
    /// # Errors
    ///
    /// If the padding's shape is not that of the ids.
    pub fn new(ids: Tensor<2, Int>, padding: Option<Padding>) -> Result<Self> {
        padding.iter().try_for_each(|padding| padding.check(ids.dims()))?;
        Ok(Self { ids, padding })
    }

    /// The ids, `[batch, length]`.
    pub fn ids(&self) -> Tensor<2, Int> {
        self.ids.clone()
    }

    /// Which positions are real, if some are not.
    pub fn padding(&self) -> Option<&Padding> {
        self.padding.as_ref()
    }
}
