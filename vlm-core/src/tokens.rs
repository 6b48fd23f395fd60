use burn::tensor::{Int, Tensor, TensorData};

use crate::{Error, Mask, Padding, Result, Visibility};

/// How a sequence's positions relate to its source.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// A plain sequence, such as a text.
    #[default]
    Sequence,
    /// Patches or cells, frame by frame and row by row.
    Grid {
        /// Tokens before the grid, such as a class token.
        leading: usize,
        /// Frames; 1 for a picture.
        frames: usize,
        /// Rows in a frame.
        rows: usize,
        /// Columns in a row.
        cols: usize,
    },
}

/// One token of each row, counted among the real ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    /// The first, where a class token stands.
    First,
    /// The last, where an end marker stands.
    Last,
}

/// A batch of vector sequences, with all that attention must know about them.
#[derive(Debug, Clone)]
pub struct Tokens {
    values: Tensor<3>,
    mask: Mask,
    layout: Layout,
}

impl Tokens {
    /// Unpadded, fully visible sequences of shape `[batch, length, width]`.
    pub fn new(values: Tensor<3>) -> Self {
        Self { values, mask: Mask::default(), layout: Layout::Sequence }
    }

    /// Marks which positions are real.
    ///
    /// # Errors
    ///
    /// If the padding is not `[batch, length]`.
    pub fn with_padding(mut self, padding: Option<Padding>) -> Result<Self> {
        let [batch, length, _] = self.dims();
        padding.iter().try_for_each(|padding| padding.check([batch, length]))?;
        self.mask.padding = padding;
        Ok(self)
    }

    /// Limits what each position may attend to.
    ///
    /// # Errors
    ///
    /// If prefixes are not one a row, each within the length.
    pub fn with_visibility(mut self, visibility: Visibility) -> Result<Self> {
        let [batch, length, _] = self.dims();
        if let Visibility::Prefix(lengths) = &visibility
            && (lengths.len() != batch || lengths.iter().any(|&prefix| prefix > length))
        {
            return Err(Error::Shape(format!("prefixes {lengths:?} do not fit {batch} rows of {length} tokens")));
        }
        self.mask.visibility = visibility;
        Ok(self)
    }

    /// Says where the positions come from.
    ///
    /// # Errors
    ///
    /// If the layout has another number of positions.
    pub fn with_layout(mut self, layout: Layout) -> Result<Self> {
        let [_, length, _] = self.dims();
        if let Layout::Grid { leading, frames, rows, cols } = layout
            && leading + frames * rows * cols != length
        {
            return Err(Error::Shape(format!("{layout:?} does not describe {length} tokens")));
        }
        self.layout = layout;
        Ok(self)
    }

    /// `[batch, length, width]`.
    pub fn dims(&self) -> [usize; 3] {
        self.values.dims()
    }

    /// The vectors, `[batch, length, width]`. Those at padded positions have no meaning.
    pub fn values(&self) -> Tensor<3> {
        self.values.clone()
    }

    /// The padding and visibility.
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// Where the positions come from.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Replaces the vectors, keeping what is known about their positions.
    ///
    /// # Panics
    ///
    /// If `change` alters the batch or the length.
    pub fn map(self, change: impl FnOnce(Tensor<3>) -> Tensor<3>) -> Self {
        let [batch, length, _] = self.dims();
        let values = change(self.values);
        assert_eq!(values.dims()[..2], [batch, length], "`Tokens::map` must keep the batch and the length");
        Self { values, ..self }
    }

    /// The token at `position` in each row, as sequences of length 1.
    pub fn select(&self, position: Position) -> Self {
        Self::new(take(self.values(), &self.indices(position)))
    }

    /// Each row's index of `position`; 0 for a row with no real token.
    pub(crate) fn indices(&self, position: Position) -> Vec<usize> {
        let [batch, length, _] = self.dims();
        match (&self.mask.padding, position) {
            (None, Position::First) => vec![0; batch],
            (None, Position::Last) => vec![length - 1; batch],
            (Some(padding), Position::First) => {
                padding.rows().map(|row| row.iter().position(|&real| real).unwrap_or(0)).collect()
            }
            (Some(padding), Position::Last) => {
                padding.rows().map(|row| row.iter().rposition(|&real| real).unwrap_or(0)).collect()
            }
        }
    }
}

/// One position of each row: `[batch, length, width]` to `[batch, 1, width]`.
pub(crate) fn take(values: Tensor<3>, indices: &[usize]) -> Tensor<3> {
    let [batch, length, width] = values.dims();
    let flat = indices.iter().enumerate().map(|(row, at)| (row * length + at) as i64).collect();
    let flat = Tensor::<1, Int>::from_data(TensorData::new::<i64, _>(flat, [batch]), &values.device());
    values.reshape([batch * length, width]).select(0, flat).reshape([batch, 1, width])
}
