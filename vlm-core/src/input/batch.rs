use std::any::{Any, type_name};
use std::collections::HashSet;

use crate::{Error, Fields, Result, Selection, Text, Visual};

/// Pairs of a picture, or clip, and its text.
#[derive(Debug, Clone)]
pub struct Batch {
    visual: Visual,
    text: Text,
    tags: Option<Text>,
    picture_ids: Vec<u64>,
    fields: Vec<Fields>,
}

impl Batch {
    /// Row `i` of `visual` goes with row `i` of `text`. The pictures count as all different.
    ///
    /// # Errors
    ///
    /// If their numbers of rows differ.
    pub fn new(visual: Visual, text: Text) -> Result<Self> {
        let [size, _] = text.dims();
        let (picture_ids, fields) = ((0..size as u64).collect(), vec![Fields::default(); size]);
        let rows = visual.batch_size();
        Self { visual, text, tags: None, picture_ids, fields }.checked("pictures", rows)
    }

    /// Replaces the pictures.
    ///
    /// # Errors
    ///
    /// If they are for another number of rows.
    pub fn with_visual(self, visual: Visual) -> Result<Self> {
        let rows = visual.batch_size();
        Self { visual, ..self }.checked("pictures", rows)
    }

    /// Replaces the texts.
    ///
    /// # Errors
    ///
    /// If they are for another number of rows.
    pub fn with_text(self, text: Text) -> Result<Self> {
        let rows = self.size();
        Self { text, ..self }.checked("pictures", rows)
    }

    /// Adds each picture's tags: words for what a detector saw in it.
    ///
    /// # Errors
    ///
    /// If they are for another number of rows.
    pub fn with_tags(self, tags: Text) -> Result<Self> {
        let [rows, _] = tags.dims();
        Self { tags: Some(tags), ..self }.checked("lists of tags", rows)
    }

    /// Says which rows show the same picture, so that its texts are never taken for negatives.
    ///
    /// # Errors
    ///
    /// If there is not one id for each row.
    pub fn with_picture_ids(self, picture_ids: Vec<u64>) -> Result<Self> {
        let rows = picture_ids.len();
        Self { picture_ids, ..self }.checked("picture ids", rows)
    }

    /// Adds each row's further fields.
    ///
    /// # Errors
    ///
    /// If they are for another number of rows.
    pub fn with_fields(self, fields: Vec<Fields>) -> Result<Self> {
        let rows = fields.len();
        Self { fields, ..self }.checked("sets of fields", rows)
    }

    fn checked(self, what: &str, rows: usize) -> Result<Self> {
        if rows == self.size() {
            return Ok(self);
        }
        Err(Error::Shape(format!("{rows} {what} do not go with {} texts", self.size())))
    }

    /// The number of pairs.
    pub fn size(&self) -> usize {
        self.text.dims()[0]
    }

    /// The pictures or clips.
    pub fn visual(&self) -> &Visual {
        &self.visual
    }

    /// The texts.
    pub fn text(&self) -> &Text {
        &self.text
    }

    /// The pictures' tags.
    pub fn tags(&self) -> Option<&Text> {
        self.tags.as_ref()
    }

    /// Each row's value of type `T`.
    ///
    /// # Errors
    ///
    /// If a row has none.
    pub fn field<T: Any>(&self) -> Result<Vec<&T>> {
        let missing = |row| {
            Error::Input(format!("sample {row} of the batch has no `{}`; add one to each sample", type_name::<T>()))
        };
        self.fields.iter().enumerate().map(|(row, fields)| fields.get().ok_or_else(|| missing(row))).collect()
    }

    /// `[pictures, texts]`: the pairs that some row vouches for. Beside the diagonal, these are the
    /// other texts of a repeated picture, and the other pictures of a repeated text.
    pub fn true_pairs(&self) -> Selection {
        let texts: Vec<&[u32]> = (0..self.size()).map(|row| self.text.row(row)).collect();
        let known: HashSet<_> = self.picture_ids.iter().zip(&texts).collect();
        Selection::from_fn([self.size(); 2], |picture, text| {
            known.contains(&(&self.picture_ids[picture], &texts[text]))
        })
    }
}
