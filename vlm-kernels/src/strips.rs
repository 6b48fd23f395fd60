#![allow(unsafe_code, reason = "threads write different columns of one matrix")]

use std::marker::PhantomData;
use std::ops::Range;

use rayon::prelude::*;

/// Each rectangle of a row-major matrix that is `width` wide.
///
/// `row_cuts` run from 0 to the number of rows, and divide them into bands. A band is divided into
/// strips of `strip_width` columns, the last perhaps narrower.
pub(crate) fn strips<'a, C: Iterator<Item = usize>>(
    matrix: &'a mut [f32],
    width: usize,
    row_cuts: C,
    strip_width: usize,
) -> impl IndexedParallelIterator<Item = Strip<'a>> + use<'a, C> {
    let row_cuts: Vec<usize> = row_cuts.collect();
    assert!(row_cuts.is_sorted() && row_cuts.last().and_then(|rows| rows.checked_mul(width)) == Some(matrix.len()));
    let (origin, per_band) = (Origin(matrix.as_mut_ptr()), width.div_ceil(strip_width));
    (0..(row_cuts.len() - 1) * per_band).into_par_iter().map(move |index| {
        let (band, number) = (index / per_band, index % per_band);
        let start = number * strip_width;
        let (rows, columns) = (row_cuts[band]..row_cuts[band + 1], start..start + strip_width.min(width - start));
        Strip { origin, width, number, rows, columns, _exclusive: PhantomData }
    })
}

#[derive(Clone, Copy)]
struct Origin(*mut f32);

// SAFETY: the pointer is used only through strips, and no two of those overlap.
unsafe impl Sync for Origin {}
// SAFETY: the same.
unsafe impl Send for Origin {}

/// Sole access to one rectangle.
pub(crate) struct Strip<'a> {
    origin: Origin,
    width: usize,
    number: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    _exclusive: PhantomData<&'a mut [f32]>,
}

impl Strip<'_> {
    /// Its number within its band.
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }

    /// This strip's part of one of the matrix's rows.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(self.rows.contains(&row));
        // SAFETY: the rectangle lies in the matrix, which `strips` borrows, and belongs to this strip alone.
        unsafe {
            std::slice::from_raw_parts_mut(self.origin.0.add(row * self.width + self.columns.start), self.columns.len())
        }
    }
}
