use std::ops::Deref;

use burn::tensor::{Bool, Device, Tensor, TensorData};

use crate::{Error, Result, Selection};

/// Which positions of a `[batch, length]` sequence hold real tokens. It derefs to their [`Selection`].
///
/// It is built from lengths or flags, never by comparing ids.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Padding(Selection);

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
        Ok(Self(Selection::from_fn([keep.len() / length, length], |row, at| keep[row * length + at])))
    }

    /// The padding in which `real` are the real tokens; `None` if all are, which spares attention a mask.
    pub fn around(real: Selection) -> Option<Self> {
        real.flags().contains(&false).then_some(Self(real))
    }
}

impl Deref for Padding {
    type Target = Selection;

    fn deref(&self) -> &Selection {
        &self.0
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

impl Visibility {
    /// How many leading positions of a row every position sees.
    pub fn prefix(&self, row: usize) -> usize {
        match self {
            Self::Full => usize::MAX,
            Self::Causal => 0,
            Self::Prefix(lengths) => lengths[row],
        }
    }

    pub(crate) fn check(&self, [batch, length]: [usize; 2]) -> Result<()> {
        match self {
            Self::Prefix(lengths) if lengths.len() != batch || lengths.iter().any(|&prefix| prefix > length) => {
                Err(Error::Shape(format!("prefixes {lengths:?} do not fit {batch} rows of {length} tokens")))
            }
            _ => Ok(()),
        }
    }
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
    /// The mask under which every query sees exactly `keys`.
    pub fn showing(keys: Selection) -> Self {
        Self { padding: Padding::around(keys), visibility: Visibility::Full }
    }

    pub(crate) fn is_real(&self, row: usize, position: usize) -> bool {
        self.padding.as_ref().is_none_or(|padding| padding.contains(row, position))
    }

    /// How many leading keys the query at `position` may see, before padding is applied.
    pub(crate) fn reach(&self, row: usize, position: usize) -> usize {
        self.visibility.prefix(row).max(position + 1)
    }

    /// Each query's row, and its position among the keys.
    pub(crate) fn positions([batch, queries, keys]: [usize; 3]) -> impl Iterator<Item = (usize, usize)> {
        let first = keys.saturating_sub(queries);
        (0..batch).flat_map(move |row| (first..first + queries).map(move |position| (row, position)))
    }

    /// For each row, the number of real keys before each query, so that padding shifts no position.
    pub(crate) fn counted_positions(&self, [batch, queries, keys]: [usize; 3]) -> Vec<Vec<usize>> {
        let row = |row| {
            let counts = (0..keys)
                .scan(0, move |count, at| Some(std::mem::replace(count, *count + usize::from(self.is_real(row, at)))));
            counts.skip(keys - queries).collect()
        };
        (0..batch).map(row).collect()
    }

    fn shows(&self, row: usize, position: usize, key: usize) -> bool {
        key < self.reach(row, position) && self.is_real(row, key)
    }

    /// The mask for one query a row, which stood at `positions[row]` among `keys` positions.
    pub(crate) fn for_positions(&self, positions: &[usize], keys: usize) -> Self {
        Self::showing(Selection::from_fn([positions.len(), keys], |row, key| self.shows(row, positions[row], key)))
    }

    /// The mask as burn takes it: `[batch, 1, queries, keys]`, where `true` hides a key.
    pub(crate) fn hidden(&self, [batch, queries, keys]: [usize; 3], device: &Device) -> Tensor<4, Bool> {
        // Under full visibility, all the queries of a row share their flags.
        let distinct = if self.visibility == Visibility::Full { 1 } else { queries };
        let pairs = Self::positions([batch, distinct, keys]);
        let hidden = pairs.flat_map(|(row, position)| (0..keys).map(move |key| !self.shows(row, position, key)));
        Tensor::<4, Bool>::from_data(TensorData::new(hidden.collect(), [batch, 1, distinct, keys]), device)
            .expand([batch, 1, queries, keys])
    }
}
