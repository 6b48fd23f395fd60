use burn::tensor::Tensor;

use crate::projections::Projections;
use crate::{Boxes, Error, Mask, Padding, Result, Selection, Visibility, indices};

/// How a sequence's positions relate to its source.
#[derive(Debug, Clone, Default, PartialEq)]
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
    /// One token for each box.
    Regions(Boxes),
}

impl Layout {
    /// The cells of one picture, with nothing before them.
    pub fn grid(rows: usize, cols: usize) -> Self {
        Self::Grid { leading: 0, frames: 1, rows, cols }
    }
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
    pub(crate) projections: Option<Projections>,
}

impl Tokens {
    /// Unpadded, fully visible sequences of shape `[batch, length, width]`.
    pub fn new(values: Tensor<3>) -> Self {
        Self { values, mask: Mask::default(), layout: Layout::Sequence, projections: None }
    }

    /// One sequence after another. The last one's visibility holds for the whole, with the earlier
    /// ones as part of its prefix, so that they read nothing that it must not see.
    ///
    /// # Errors
    ///
    /// If there is none, they differ in batch or width, or an earlier one is not fully visible.
    pub fn join(parts: &[&Self]) -> Result<Self> {
        let (last, earlier) = parts.split_last().ok_or_else(|| Error::Shape("there are no tokens to join".into()))?;
        let [batch, _, width] = last.dims();
        if let Some(other) = earlier.iter().find(|part| part.dims()[0] != batch || part.dims()[2] != width) {
            return Err(Error::Shape(format!("tokens of shape {:?} cannot join {:?}", other.dims(), last.dims())));
        }
        if earlier.iter().any(|part| part.mask.visibility != Visibility::Full) {
            return Err(Error::Shape("of joined sequences, only the last may be causal or have a prefix".into()));
        }
        let sources: Vec<_> = parts.iter().flat_map(|part| (0..part.dims()[1]).map(move |at| (part, at))).collect();
        let real = Selection::from_fn([batch, sources.len()], |row, at| sources[at].0.mask.is_real(row, sources[at].1));
        let before = sources.len() - last.dims()[1];
        let visibility = match &last.mask.visibility {
            Visibility::Full => Visibility::Full,
            limited => Visibility::Prefix((0..batch).map(|row| before + limited.prefix(row)).collect()),
        };
        let values = Tensor::cat(parts.iter().map(|part| part.values()).collect(), 1);
        Ok(Self { mask: Mask { padding: Padding::around(real), visibility }, ..Self::new(values) })
    }

    /// Marks which positions are real.
    ///
    /// # Errors
    ///
    /// If the padding is not `[batch, length]`.
    pub fn with_padding(mut self, padding: Option<Padding>) -> Result<Self> {
        padding.iter().try_for_each(|padding| padding.check(self.positions()))?;
        self.mask.padding = padding;
        Ok(self)
    }

    /// Limits what each position may attend to.
    ///
    /// # Errors
    ///
    /// If prefixes are not one a row, each within the length.
    pub fn with_visibility(mut self, visibility: Visibility) -> Result<Self> {
        visibility.check(self.positions())?;
        self.mask.visibility = visibility;
        Ok(self)
    }

    /// Says where the positions come from. Boxes also set the padding.
    ///
    /// # Errors
    ///
    /// If the layout has another number of positions.
    pub fn with_layout(mut self, layout: Layout) -> Result<Self> {
        let [_, length, _] = self.dims();
        match &layout {
            Layout::Grid { leading, frames, rows, cols } if leading + frames * rows * cols != length => {
                return Err(Error::Shape(format!("{layout:?} does not describe {length} tokens")));
            }
            Layout::Regions(boxes) => {
                boxes.real().check(self.positions())?;
                self.mask.padding = Padding::around(boxes.real().clone());
            }
            _ => {}
        }
        Ok(Self { layout, ..self })
    }

    /// `[batch, length, width]`.
    pub fn dims(&self) -> [usize; 3] {
        self.values.dims()
    }

    /// `[batch, length]`.
    pub fn positions(&self) -> [usize; 2] {
        let [batch, length, _] = self.dims();
        [batch, length]
    }

    /// The vectors, `[batch, length, width]`. Those at padded positions have no meaning.
    pub fn values(&self) -> Tensor<3> {
        self.values.clone()
    }

    /// The padding and visibility, for attention within the sequence.
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// The positions that are not padding.
    pub fn real(&self) -> Selection {
        Selection::from_fn(self.positions(), |row, at| self.mask.is_real(row, at))
    }

    /// The positions that another sequence may read: the real ones that every position here sees.
    /// Were it to read a later one, an earlier one could learn of it by reading back.
    pub fn readable(&self) -> Selection {
        Selection::from_fn(self.positions(), |row, at| {
            at < self.mask.visibility.prefix(row) && self.mask.is_real(row, at)
        })
    }

    /// Where the positions come from.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The patches, cells or regions alone, without leading tokens.
    #[must_use]
    pub fn content(&self) -> Self {
        let Layout::Grid { leading: leading @ 1.., frames, rows, cols } = self.layout else { return self.clone() };
        let [batch, length] = self.positions();
        let real = Selection::from_fn([batch, length - leading], |row, at| self.mask.is_real(row, leading + at));
        let values = self.values().narrow(1, leading, length - leading);
        Self { mask: Mask::showing(real), layout: Layout::Grid { leading: 0, frames, rows, cols }, ..Self::new(values) }
    }

    /// The given rows of the batch, which may repeat.
    #[must_use]
    pub fn rows(&self, rows: &[usize]) -> Self {
        let visibility = match &self.mask.visibility {
            Visibility::Prefix(lengths) => Visibility::Prefix(rows.iter().map(|&row| lengths[row]).collect()),
            other => other.clone(),
        };
        Self {
            values: self.values().select(0, indices(rows.iter().copied(), &self.values.device())),
            mask: Mask { padding: Padding::around(self.real().rows(rows)), visibility },
            layout: match &self.layout {
                Layout::Regions(boxes) => Layout::Regions(boxes.rows(rows)),
                other => other.clone(),
            },
            projections: self.projections.as_ref().map(|it| it.rows(rows)),
        }
    }

    /// The same tokens, for a model that will read them, or [`rows`](Self::rows) of them, many times: each cross-attention
    /// then projects them only once. Give them to no other model, and drop them before this one is changed or moved.
    #[must_use]
    pub fn remembering(self) -> Self {
        Self { projections: Some(Projections::of(self.values())), ..self }
    }

    /// Replaces the vectors, keeping what is known about their positions.
    ///
    /// # Panics
    ///
    /// If `change` alters the batch or the length.
    #[must_use]
    pub fn map(self, change: impl FnOnce(Tensor<3>) -> Tensor<3>) -> Self {
        let positions = self.positions();
        let values = change(self.values);
        assert_eq!(values.dims()[..2], positions, "`Tokens::map` must keep the batch and the length");
        Self { values, projections: None, ..self }
    }

    /// The token at `position` in each row, as sequences of length 1.
    #[must_use]
    pub fn select(&self, position: Position) -> Self {
        self.at(take(self.values(), &self.indices(position)))
    }

    /// `values` as one token for each row, which is padding if the row has nothing else.
    pub(crate) fn at(&self, values: Tensor<3>) -> Self {
        let real = self.real();
        let mask = Mask::showing(Selection::from_fn([self.dims()[0], 1], |row, _| real.row(row).contains(&true)));
        Self { mask, ..Self::new(values) }
    }

    /// The mean of each row's real tokens, `[batch, width]`; zeros for a row that has none.
    pub fn mean(&self) -> Tensor<2> {
        let Some(padding) = &self.mask.padding else { return self.values().mean_dim(1).squeeze_dim(1) };
        let real = padding.to_tensor(&self.values.device()).unsqueeze_dim::<3>(2);
        let count = real.clone().float().sum_dim(1).clamp_min(1.0);
        (self.values().mask_fill(real.bool_not().expand(self.dims()), 0.0).sum_dim(1) / count).squeeze_dim(1)
    }

    /// Each row's index of `position`; 0 for a row with no real token.
    pub(crate) fn indices(&self, position: Position) -> Vec<usize> {
        let real = self.real();
        let index = |row| match position {
            Position::First => real.in_row(row).next(),
            Position::Last => real.in_row(row).next_back(),
        };
        (0..self.dims()[0]).map(|row| index(row).unwrap_or(0)).collect()
    }
}

/// One position of each row: `[batch, length, width]` to `[batch, 1, width]`.
pub(crate) fn take(values: Tensor<3>, positions: &[usize]) -> Tensor<3> {
    let [batch, length, width] = values.dims();
    let flat = indices(positions.iter().enumerate().map(|(row, at)| row * length + at), &values.device());
    values.reshape([batch * length, width]).select(0, flat).reshape([batch, 1, width])
}
