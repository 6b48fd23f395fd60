use burn::tensor::{Device, Int, Tensor};

use crate::{Error, Padding, Result, Selection, Tokens, Visibility, indices};

/// A batch of tokenized texts, padded on the right. It stays on the host, where objectives corrupt it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Text {
    ids: Vec<u32>,
    real: Selection,
    words: Selection,
    segments: Option<Vec<usize>>,
    visibility: Visibility,
}

impl Text {
    /// One list of ids for each text. All count as words, in segment 0, and see each other.
    ///
    /// # Errors
    ///
    /// If there is no text, or one has no id.
    pub fn new(rows: &[impl AsRef<[u32]>]) -> Result<Self> {
        let rows: Vec<&[u32]> = rows.iter().map(AsRef::as_ref).collect();
        if rows.is_empty() || rows.iter().any(|row| row.is_empty()) {
            return Err(Error::Shape("a batch needs at least one text, and each text at least one token".into()));
        }
        let length = rows.iter().map(|row| row.len()).fold(0, usize::max);
        let ids = rows.iter().flat_map(|row| row.iter().copied().chain(std::iter::repeat(0)).take(length)).collect();
        let real = Selection::from_fn([rows.len(), length], |row, at| at < rows[row].len());
        Ok(Self { ids, words: real.clone(), real, segments: None, visibility: Visibility::Full })
    }

    /// Tells the words from markers such as `[CLS]`, which objectives neither mask nor align.
    #[must_use]
    pub fn with_words(self, is_word: impl Fn(usize, usize) -> bool) -> Self {
        let words = Selection::from_fn(self.dims(), |row, at| self.real.contains(row, at) && is_word(row, at));
        Self { words, ..self }
    }

    /// Gives each `(row, position)` its segment, BERT's token type.
    #[must_use]
    pub fn with_segments(self, segment: impl Fn(usize, usize) -> usize) -> Self {
        let [batch, length] = self.dims();
        Self {
            segments: Some((0..batch * length).map(|index| segment(index / length, index % length)).collect()),
            ..self
        }
    }

    /// Limits what each token may see, in the text encoder and in fusion.
    ///
    /// # Errors
    ///
    /// If prefixes are not one a row, each within the length.
    pub fn with_visibility(self, visibility: Visibility) -> Result<Self> {
        visibility.check(self.dims())?;
        Ok(Self { visibility, ..self })
    }

    /// Replaces each id with `change(row, position, id)`, padding included.
    #[must_use]
    pub fn map_ids(mut self, mut change: impl FnMut(usize, usize, u32) -> u32) -> Self {
        let [_, length] = self.dims();
        self.ids.iter_mut().enumerate().for_each(|(index, id)| *id = change(index / length, index % length, *id));
        self
    }

    /// With padding added up to `length`, if it is shorter.
    #[must_use]
    pub fn padded_to(&self, length: usize) -> Self {
        fn widen<T: Copy + Default>(values: &[T], own: usize, length: usize) -> Vec<T> {
            values.chunks(own).flat_map(|row| (0..length).map(|at| row.get(at).copied().unwrap_or_default())).collect()
        }

        let [batch, own] = self.dims();
        let length = length.max(own);
        let [real, words] = [&self.real, &self.words]
            .map(|it| Selection::from_fn([batch, length], |row, at| at < own && it.contains(row, at)));
        let segments = self.segments.as_ref().map(|segments| widen(segments, own, length));
        Self { ids: widen(&self.ids, own, length), real, words, segments, visibility: self.visibility.clone() }
    }

    /// `[batch, length]`.
    pub fn dims(&self) -> [usize; 2] {
        self.real.dims()
    }

    /// One text's ids, without padding.
    pub fn row(&self, row: usize) -> &[u32] {
        &self.ids[row * self.dims()[1]..][..self.real.in_row(row).count()]
    }

    /// The positions that are not padding.
    pub fn real(&self) -> &Selection {
        &self.real
    }

    /// The real positions that are not markers.
    pub fn words(&self) -> &Selection {
        &self.words
    }

    /// How many tokens of a text reach to its last word, or to its first marker if it has no word.
    pub fn words_end(&self, row: usize) -> usize {
        self.words.in_row(row).next_back().map_or(1, |last| last + 1)
    }

    pub(crate) fn has_segments(&self) -> bool {
        self.segments.is_some()
    }

    /// What each token may see.
    pub fn visibility(&self) -> &Visibility {
        &self.visibility
    }

    /// The ids, `[batch, length]`, for a table of `vocabulary` rows.
    ///
    /// # Errors
    ///
    /// If an id is not in the table.
    pub fn ids(&self, vocabulary: usize, device: &Device) -> Result<Tensor<2, Int>> {
        self.check_ids(vocabulary)?;
        Ok(indices(self.ids.iter().map(|&id| id as usize), device).reshape(self.dims()))
    }

    /// Checks that a table of `vocabulary` rows has every id.
    ///
    /// # Errors
    ///
    /// If it does not.
    pub fn check_ids(&self, vocabulary: usize) -> Result<()> {
        check_below("token id", self.ids.iter().map(|&id| id as usize), vocabulary)
    }

    /// The segments, `[batch, length]`, for a table of `count` rows; `None` if none were given.
    ///
    /// # Errors
    ///
    /// If a segment is not in the table.
    pub fn segments(&self, count: usize, device: &Device) -> Result<Option<Tensor<2, Int>>> {
        check_below("segment", self.segments.iter().flatten().copied(), count)?;
        Ok(self.segments.clone().map(|segments| indices(segments, device).reshape(self.dims())))
    }

    /// One vector for each id, `[batch, length, width]`, as tokens with this text's padding and visibility.
    ///
    /// # Errors
    ///
    /// If `values` has another batch or length.
    pub fn tokens(&self, values: Tensor<3>) -> Result<Tokens> {
        let tokens = Tokens::new(values);
        self.real.check(tokens.positions())?;
        tokens.with_padding(Padding::around(self.real.clone()))?.with_visibility(self.visibility.clone())
    }
}

fn check_below(what: &str, mut values: impl Iterator<Item = usize>, limit: usize) -> Result<()> {
    values.find(|&value| value >= limit).map_or(Ok(()), |value| {
        Err(Error::Input(format!("the {what} {value} is not among the model's {limit}; use the model's own tokenizer")))
    })
}
