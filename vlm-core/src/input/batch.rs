use std::any::{Any, type_name};
use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Fields, Result, Selection, Text, Visual};

/// What the samples of a [`Batch`] really have. The other half is a blank.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    /// A picture or clip, and its text.
    #[default]
    Pairs,
    /// A picture or clip, whose text has no word.
    Pictures,
    /// A text, which reads no picture.
    Texts,
}

/// Items that belong to the rows of a [`Batch`], any number to each.
#[derive(Debug, Clone)]
pub struct Further<T> {
    /// All of them, as a batch of their own.
    pub items: T,
    /// The row that each belongs to.
    pub rows: Vec<usize>,
}

/// Pairs of a picture, or clip, and its text.
#[derive(Debug, Clone)]
pub struct Batch {
    visual: Visual,
    text: Text,
    tags: Option<Text>,
    picture_ids: Vec<u64>,
    fields: Vec<Fields>,
    content: Content,
    views: Option<Box<Further<Batch>>>,
    choices: Option<Further<Text>>,
}

impl Batch {
    /// Row `i` of `visual` goes with row `i` of `text`. The pictures count as all different.
    ///
    /// # Errors
    ///
    /// If their numbers of rows differ.
    pub fn new(visual: Visual, text: Text) -> Result<Self> {
        // Far from the small numbers that callers give, and different in each batch, since a step may join several.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 63);
        let [size, _] = text.dims();
        let first = NEXT_ID.fetch_add(size as u64, Ordering::Relaxed);
        let (picture_ids, fields) = ((first..first + size as u64).collect(), vec![Fields::default(); size]);
        let rows = visual.batch_size();
        let (tags, content, views, choices) = Default::default();
        Self { visual, text, tags, picture_ids, fields, content, views, choices }.checked("pictures", rows)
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

    /// Adds the rows' pictures beyond the first, each with its row's text.
    ///
    /// # Errors
    ///
    /// If they do not each name a row of this batch.
    pub fn with_views(self, views: Further<Self>) -> Result<Self> {
        self.check_owners(&views.rows, views.items.size()).map(|()| Self { views: Some(views.into()), ..self })
    }

    /// Adds the texts that the rows choose among, each joined to its question.
    ///
    /// # Errors
    ///
    /// If they do not each name a row of this batch.
    pub fn with_choices(self, choices: Further<Text>) -> Result<Self> {
        self.check_owners(&choices.rows, choices.items.dims()[0]).map(|()| Self { choices: Some(choices), ..self })
    }

    fn check_owners(&self, rows: &[usize], items: usize) -> Result<()> {
        if rows.len() == items && rows.iter().all(|&row| row < self.size()) {
            return Ok(());
        }
        Err(Error::Shape(format!("{rows:?} are not rows for {items} items, in a batch of {}", self.size())))
    }

    /// The rows' pictures beyond the first.
    pub fn views(&self) -> Option<&Further<Self>> {
        self.views.as_deref()
    }

    /// The texts that the rows choose among.
    pub fn choices(&self) -> Option<&Further<Text>> {
        self.choices.as_ref()
    }

    /// Says that one half of each sample is a blank. Objectives that need both then pass it over.
    #[must_use]
    pub fn with_content(self, content: Content) -> Self {
        Self { content, ..self }
    }

    /// What its samples really have.
    pub fn content(&self) -> Content {
        self.content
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
        self.optional_field().enumerate().map(|(row, value)| value.ok_or_else(|| missing(row))).collect()
    }

    /// Each row's value of type `T`, if it has one.
    pub fn optional_field<T: Any>(&self) -> impl Iterator<Item = Option<&T>> {
        self.fields.iter().map(Fields::get)
    }

    /// `[pictures, texts]`: the pairs that some row vouches for. Beside the diagonal, these are the
    /// other texts of a repeated picture, and the other pictures of a repeated text.
    pub fn true_pairs(&self) -> Selection {
        Self::true_pairs_among(std::slice::from_ref(self))
    }

    /// As [`true_pairs`](Self::true_pairs), for the rows of several batches, one after another.
    pub fn true_pairs_among(batches: &[Self]) -> Selection {
        let rows = batches.iter().flat_map(|it| (0..it.size()).map(|row| (it.picture_ids[row], it.text.row(row))));
        let rows: Vec<_> = rows.collect();
        let known: HashSet<_> = rows.iter().copied().collect();
        Selection::from_fn([rows.len(); 2], |picture, text| known.contains(&(rows[picture].0, rows[text].1)))
    }
}
