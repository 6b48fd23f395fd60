use std::sync::Arc;

use burn::tensor::{Bool, Device, Tensor, TensorData};

use crate::{Error, Result};

/// Which positions of a `[batch, length]` sequence hold real tokens.
///
/// It is built from lengths or flags, never by comparing ids, and stays on the host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Padding {
    keep: Arc<[bool]>,
    length: usize,
}

impl Padding {
    /// Rows of `length` positions, of which the first `lengths[row]` are real.
    ///
    /// # Errors
    ///
    /// If `length` is zero or a row is longer than it.
    pub fn from_lengths(lengths: &[usize], length: usize) -> Result<Self> {
        if let Some(real) = lengths.iter().find(|&&real| real > length) {
            return Err(Error::Shape(format!("a row of {real} tokens does not fit in {length} positions")));
        }
        Self::from_keep(lengths.iter().flat_map(|&real| (0..length).map(move |at| at < real)).collect(), length)
    }

    /// Rows of `length` flags, one row after another; `true` marks a real token.
    ///
    /// # Errors
    ///
    /// If the flags do not make whole rows.
    pub fn from_keep(keep: Vec<bool>, length: usize) -> Result<Self> {
        if length == 0 || !keep.len().is_multiple_of(length) {
            return Err(Error::Shape(format!("{} flags do not make rows of {length}", keep.len())));
        }
        Ok(Self { keep: keep.into(), length })
    }

    /// `[batch, length]`.
    pub fn dims(&self) -> [usize; 2] {
        [self.keep.len() / self.length, self.length]
    }

    /// Every flag, one row after another; `true` marks a real token.
    pub fn keep(&self) -> &[bool] {
        &self.keep
    }

    /// The flags of each row.
    pub fn rows(&self) -> impl Iterator<Item = &[bool]> {
        self.keep.chunks(self.length)
    }

    pub(crate) fn check(&self, dims: [usize; 2]) -> Result<()> {
        if self.dims() == dims {
            return Ok(());
        }
        Err(Error::Shape(format!("padding of shape {:?} does not fit tokens of shape {dims:?}", self.dims())))
    }
}

/// Which other positions a position may attend to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Visibility {
    /// All of them.
    #[default]
    Full,
    /// Itself and those before it.
    Causal,
    /// As [`Causal`](Self::Causal), and also the first `lengths[row]` positions.
    Prefix(Vec<usize>),
}

/// The keys that each query may attend to, kept symbolic so that kernels can skip hidden ones.
///
/// Where there are fewer queries than keys, the queries are the last positions.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mask {
    /// Keys that no query sees.
    pub padding: Option<Padding>,
    /// Keys that a query sees, by position.
    pub visibility: Visibility,
}

impl Mask {
    /// The mask for queries from another sequence, which see every real key.
    pub fn padding_only(&self) -> Self {
        Self { padding: self.padding.clone(), visibility: Visibility::Full }
    }

    /// How many leading keys the query at `position` may see, before padding is applied.
    pub(crate) fn reach(&self, row: usize, position: usize) -> usize {
        match &self.visibility {
            Visibility::Full => usize::MAX,
            Visibility::Causal => position + 1,
            Visibility::Prefix(lengths) => lengths[row].max(position + 1),
        }
    }

    /// Each query's row, and its position among the keys.
    pub(crate) fn positions([batch, queries, keys]: [usize; 3]) -> impl Iterator<Item = (usize, usize)> {
        let first = keys.saturating_sub(queries);
        (0..batch).flat_map(move |row| (first..first + queries).map(move |position| (row, position)))
    }

    fn visible_keys(&self, row: usize, position: usize, keys: usize) -> impl Iterator<Item = bool> {
        let reach = self.reach(row, position);
        (0..keys).map(move |key| key < reach && self.padding.as_ref().is_none_or(|it| it.keep[row * keys + key]))
    }

    /// The mask for one query a row, which stood at `positions[row]` among `keys` positions.
    pub(crate) fn for_positions(&self, positions: &[usize], keys: usize) -> Self {
        let keep = positions.iter().enumerate().flat_map(|(row, &at)| self.visible_keys(row, at, keys)).collect();
        Self { padding: Some(Padding { keep, length: keys }), visibility: Visibility::Full }
    }

    /// The mask as burn takes it: `[batch, 1, queries, keys]`, where `true` hides a key.
    pub(crate) fn hidden(&self, [batch, queries, keys]: [usize; 3], device: &Device) -> Tensor<4, Bool> {
        let pairs = Self::positions([batch, queries, keys]);
        let hidden = pairs.flat_map(|(row, position)| self.visible_keys(row, position, keys)).map(|seen| !seen);
        Tensor::from_data(TensorData::new(hidden.collect(), [batch, 1, queries, keys]), device)
    }
}
