use std::fmt;

use burn::tensor::Tensor;

use crate::{Boxes, Error, Padding, Result, Selection};

/// A batch of visual input. An encoder asks for the kind that it takes, and passes on the error if it is another.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Visual {
    /// Normalised pictures, `[batch, channels, height, width]`.
    Pixels(Tensor<4>),
    /// Such pictures, with boxes on them.
    Boxed(Tensor<4>, Boxes),
    /// A feature for each box, `[batch, boxes, width]`.
    Regions(Tensor<3>, Boxes),
    /// Clips, `[batch, frames, channels, height, width]`, with their real frames if some are shorter.
    Frames(Tensor<5>, Option<Padding>),
}

/// The variants of [`Visual`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is described there")]
pub enum VisualKind {
    Pixels,
    Boxed,
    Regions,
    Frames,
}

impl fmt::Display for VisualKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Pixels => "pictures",
            Self::Boxed => "pictures with boxes",
            Self::Regions => "region features",
            Self::Frames => "frames",
        })
    }
}

impl Visual {
    /// The variant.
    pub fn kind(&self) -> VisualKind {
        match self {
            Self::Pixels(..) => VisualKind::Pixels,
            Self::Boxed(..) => VisualKind::Boxed,
            Self::Regions(..) => VisualKind::Regions,
            Self::Frames(..) => VisualKind::Frames,
        }
    }

    /// The number of pictures or clips.
    pub fn batch_size(&self) -> usize {
        match self {
            Self::Pixels(pixels) | Self::Boxed(pixels, _) => pixels.dims()[0],
            Self::Regions(features, _) => features.dims()[0],
            Self::Frames(frames, _) => frames.dims()[0],
        }
    }

    /// The pictures, whether or not they have boxes.
    ///
    /// # Errors
    ///
    /// If the input is of another kind.
    pub fn pixels(&self) -> Result<Tensor<4>> {
        match self {
            Self::Pixels(pixels) | Self::Boxed(pixels, _) => Ok(pixels.clone()),
            _ => Err(self.is_not(VisualKind::Pixels)),
        }
    }

    /// The pictures and their boxes.
    ///
    /// # Errors
    ///
    /// If the input is of another kind, or the boxes are for another number of pictures.
    pub fn boxed(&self) -> Result<(Tensor<4>, &Boxes)> {
        let Self::Boxed(pixels, boxes) = self else { return Err(self.is_not(VisualKind::Boxed)) };
        boxes.real().check([self.batch_size(), boxes.real().dims()[1]])?;
        Ok((pixels.clone(), boxes))
    }

    /// The features and their boxes.
    ///
    /// # Errors
    ///
    /// If the input is of another kind, or has not one feature for each box.
    pub fn regions(&self) -> Result<(Tensor<3>, &Boxes)> {
        let Self::Regions(features, boxes) = self else { return Err(self.is_not(VisualKind::Regions)) };
        boxes.real().check([self.batch_size(), features.dims()[1]])?;
        Ok((features.clone(), boxes))
    }

    /// The clips, and which of their frames are real.
    ///
    /// # Errors
    ///
    /// If the input is of another kind, or its padding does not fit.
    pub fn frames(&self) -> Result<(Tensor<5>, Selection)> {
        let Self::Frames(frames, padding) = self else { return Err(self.is_not(VisualKind::Frames)) };
        let dims = [self.batch_size(), frames.dims()[1]];
        let real = padding.as_deref().cloned().unwrap_or_else(|| Selection::from_fn(dims, |_, _| true));
        real.check(dims).map(|()| (frames.clone(), real))
    }

    fn is_not(&self, wanted: VisualKind) -> Error {
        Error::Input(format!("it needs {wanted}, and the batch holds {}", self.kind()))
    }
}
