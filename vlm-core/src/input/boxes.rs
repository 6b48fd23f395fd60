use std::sync::Arc;

use crate::{Error, Result, Selection};

/// Each picture's boxes, as `[left, top, right, bottom]` in fractions of its width and height.
#[derive(Debug, Clone, PartialEq)]
pub struct Boxes {
    corners: Arc<[[f32; 4]]>,
    real: Selection,
}

impl Boxes {
    /// One list for each picture. They are padded to the longest, and a list may be empty.
    ///
    /// # Errors
    ///
    /// If a box is inside out, or lies so far outside its picture that it must be in pixels.
    pub fn new(pictures: &[impl AsRef<[[f32; 4]]>]) -> Result<Self> {
        let pictures: Vec<&[[f32; 4]]> = pictures.iter().map(AsRef::as_ref).collect();
        let is_valid = |corners @ &[left, top, right, bottom]: &[f32; 4]| {
            left <= right && top <= bottom && corners.iter().all(|side| (-1.0..=2.0).contains(side))
        };
        if let Some(corners) = pictures.iter().copied().flatten().find(|corners| !is_valid(corners)) {
            return Err(Error::Input(format!(
                "{corners:?} is not a box; give left, top, right and bottom as fractions of the picture's sides"
            )));
        }
        let most = pictures.iter().map(|boxes| boxes.len()).fold(1, usize::max);
        let padded = |boxes: &[[f32; 4]]| [boxes, &vec![[0.0; 4]; most - boxes.len()]].concat();
        Ok(Self {
            corners: pictures.iter().copied().flat_map(padded).collect(),
            real: Selection::from_fn([pictures.len(), most], |row, at| at < pictures[row].len()),
        })
    }

    /// The area that two boxes share, over the area that they cover together; 0 if they cover none.
    pub fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
        let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
        let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        shared / (area(a) + area(b) - shared).max(f32::MIN_POSITIVE)
    }

    /// Which of the `[batch, boxes]` are real.
    pub fn real(&self) -> &Selection {
        &self.real
    }

    /// Every box, picture by picture. Those that are padding are all zeros.
    pub fn corners(&self) -> &[[f32; 4]] {
        &self.corners
    }

    /// One picture's boxes, padding included.
    pub fn row(&self, row: usize) -> &[[f32; 4]] {
        let [_, length] = self.real.dims();
        &self.corners[row * length..][..length]
    }

    pub(crate) fn rows(&self, rows: &[usize]) -> Self {
        Self { corners: rows.iter().flat_map(|&row| self.row(row)).copied().collect(), real: self.real.rows(rows) }
    }
}
