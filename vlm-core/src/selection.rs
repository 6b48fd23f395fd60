use std::sync::Arc;

use burn::tensor::{Bool, Device, Int, Tensor, TensorData};

use crate::{Error, Result};

/// Some positions of a `[batch, length]` sequence. It stays on the host, so that choosing never waits for a device.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    flags: Arc<[bool]>,
    dims: [usize; 2],
}

impl Selection {
    /// The positions for which `is_chosen(row, position)` holds. It is called row by row.
    pub fn from_fn([batch, length]: [usize; 2], mut is_chosen: impl FnMut(usize, usize) -> bool) -> Self {
        let flags = (0..batch * length).map(|index| is_chosen(index / length, index % length)).collect();
        Self { flags, dims: [batch, length] }
    }

    /// `[batch, length]`.
    pub fn dims(&self) -> [usize; 2] {
        self.dims
    }

    /// Whether a position is chosen.
    pub fn contains(&self, row: usize, position: usize) -> bool {
        self.row(row)[position]
    }

    /// Every flag, one row after another.
    pub fn flags(&self) -> &[bool] {
        &self.flags
    }

    /// The flags of one row.
    pub fn row(&self, row: usize) -> &[bool] {
        &self.flags[row * self.dims[1]..][..self.dims[1]]
    }

    /// The chosen positions of one row, in order.
    pub fn in_row(&self, row: usize) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.dims[1]).filter(move |&position| self.contains(row, position))
    }

    /// Each chosen `(row, position)`, in order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.dims[0]).flat_map(move |row| self.in_row(row).map(move |position| (row, position)))
    }

    /// How many are chosen.
    pub fn count(&self) -> usize {
        self.flags.iter().filter(|&&flag| flag).count()
    }

    /// Those of its positions that `other` has too.
    ///
    /// # Errors
    ///
    /// If `other` has another shape.
    pub fn within(&self, other: &Self) -> Result<Self> {
        self.check(other.dims)?;
        Ok(Self::from_fn(self.dims, |row, at| self.contains(row, at) && other.contains(row, at)))
    }

    /// The given rows, which may repeat.
    #[must_use]
    pub fn rows(&self, rows: &[usize]) -> Self {
        Self::from_fn([rows.len(), self.dims[1]], |row, position| self.contains(rows[row], position))
    }

    /// The flags, `[batch, length]`.
    pub fn to_tensor(&self, device: &Device) -> Tensor<2, Bool> {
        Tensor::from_data(TensorData::new(self.flags.to_vec(), self.dims), device)
    }

    /// The chosen vectors of `[batch, length, width]`, in order, as `[count, width]`; `None` if there is none.
    ///
    /// # Errors
    ///
    /// If `values` has another batch or length.
    pub fn take(&self, values: Tensor<3>) -> Result<Option<Tensor<2>>> {
        let [batch, length, width] = values.dims();
        self.check([batch, length])?;
        let chosen = self.iter().map(|(row, position)| row * length + position);
        let device = values.device();
        Ok((self.count() > 0).then(|| values.reshape([batch * length, width]).select(0, indices(chosen, &device))))
    }

    /// `[batch, length, width]` with `vector`, or else zeros, at the chosen positions. Nothing of what stood there remains.
    ///
    /// # Errors
    ///
    /// If `values` has another batch or length.
    pub fn replace(&self, values: Tensor<3>, vector: Option<Tensor<1>>) -> Result<Tensor<3>> {
        let [batch, length, width] = values.dims();
        self.check([batch, length])?;
        let chosen = self.to_tensor(&values.device()).unsqueeze_dim::<3>(2);
        let emptied = values.mask_fill(chosen.clone().expand([batch, length, width]), 0.0);
        Ok(match vector {
            Some(vector) => emptied + chosen.float() * vector.unsqueeze(),
            None => emptied,
        })
    }

    /// Checks that it is of shape `dims`.
    ///
    /// # Errors
    ///
    /// If it is not.
    pub fn check(&self, dims: [usize; 2]) -> Result<()> {
        if self.dims == dims {
            return Ok(());
        }
        Err(Error::Shape(format!("flags of shape {:?} do not fit tokens of shape {dims:?}", self.dims)))
    }
}

/// Host indices as a tensor, for `select` or as labels.
pub fn indices(values: impl IntoIterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}
