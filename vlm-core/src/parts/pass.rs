use std::cell::OnceCell;

use burn::tensor::{Device, Tensor};

use crate::{Batch, Content, Error, FrozenPart, Fused, Model, Padding, Result, Streams, Text, Tokens, Visual};

/// One model bound to one batch.
///
/// It computes the clean encodings when they are first asked for, and objectives share them. One
/// that changes the input runs the [`model`](Self::model) again, on only what it changed.
/// Every error is one of the model's parts'.
pub struct Pass<'a> {
    model: &'a dyn Model,
    batch: &'a Batch,
    vision: OnceCell<Tokens>,
    text: OnceCell<Tokens>,
    tags: OnceCell<Option<Tokens>>,
    embeddings: OnceCell<[Tensor<2>; 2]>,
    fused: OnceCell<Fused>,
    frozen: [Option<FrozenPart>; 2],
    teacher: Option<Box<Self>>,
}

impl<'a> Pass<'a> {
    /// Computes nothing yet.
    pub fn new(model: &'a dyn Model, batch: &'a Batch) -> Self {
        let (vision, text, tags, embeddings, fused, frozen, teacher) = Default::default();
        Self { model, batch, vision, text, tags, embeddings, fused, frozen, teacher }
    }

    /// Takes the clean encodings of a frozen vision encoder, and of a frozen text encoder, from where they are kept.
    #[must_use]
    pub fn with_frozen(self, vision: Option<FrozenPart>, text: Option<FrozenPart>) -> Self {
        Self { frozen: [vision, text], ..self }
    }

    /// Sets the [`teacher`](Self::teacher).
    #[must_use]
    pub fn with_teacher(self, teacher: Option<Self>) -> Self {
        Self { teacher: teacher.map(Box::new), ..self }
    }

    /// The same batch in a moving average of the model, if an objective asked for one. Outside training, it is this pass.
    pub fn teacher(&self) -> &Self {
        self.teacher.as_deref().unwrap_or(self)
    }

    /// The model.
    pub fn model(&self) -> &'a dyn Model {
        self.model
    }

    /// The batch.
    pub fn batch(&self) -> &'a Batch {
        self.batch
    }

    /// Where the model is.
    pub fn device(&self) -> Device {
        self.model.token_embeddings().device()
    }

    /// The encoded pictures. For texts alone, it is one token of padding.
    pub fn vision(&self) -> Result<Tokens> {
        let encode = |input: &Visual| self.model.encode_vision(input, None);
        once(&self.vision, || match (self.batch.visual(), &self.frozen[0]) {
            _ if self.batch.content() == Content::Texts => {
                let dims = [self.batch.size(), 1, self.model.profile().vision.width];
                let padding = Padding::from_lengths(&vec![0; dims[0]], 1)?;
                Tokens::new(Tensor::zeros(dims, &self.device())).with_padding(Some(padding))
            }
            (Visual::Pixels(pixels), Some(frozen)) => frozen.pictures(pixels, |new| encode(&Visual::Pixels(new))),
            (Visual::Frames(clips, None), Some(frozen)) => {
                frozen.pictures(clips, |new| encode(&Visual::Frames(new, None)))
            }
            (input, _) => encode(input),
        })
    }

    /// The encoded texts.
    pub fn text(&self) -> Result<Tokens> {
        once(&self.text, || match &self.frozen[1] {
            Some(frozen) => frozen.texts(self.batch.text(), &self.device(), |new| self.model.encode_text(new)),
            None => self.model.encode_text(self.batch.text()),
        })
    }

    /// The batch's tags, if the fusion reads them.
    pub fn tag_ids(&self) -> Option<&'a Text> {
        self.batch.tags().filter(|_| self.model.profile().fusion.reads_tags)
    }

    /// The encoded tags, if the fusion reads them.
    pub fn tags(&self) -> Result<Option<Tokens>> {
        once(&self.tags, || self.tag_ids().map(|tags| self.model.encode_text(tags)).transpose())
    }

    /// The pictures' vectors and the texts', from before any mixing.
    pub fn embeddings(&self) -> Result<[Tensor<2>; 2]> {
        once(&self.embeddings, || {
            Ok([self.model.embed_vision(&self.vision()?)?, self.model.embed_text(&self.text()?)?])
        })
    }

    /// Each picture fused with its own text.
    pub fn fused(&self) -> Result<Fused> {
        once(&self.fused, || {
            self.model.fuse(Streams { vision: self.vision()?, text: self.text()?, tags: self.tags()? })
        })
    }

    /// Each picture fused with its row of another `text`.
    pub fn fuse_text(&self, text: &Text) -> Result<Fused> {
        self.model.fuse(Streams { vision: self.vision()?, text: self.model.encode_text(text)?, tags: self.tags()? })
    }

    /// Each row of `text` fused with the picture whose number stands at its place in `rows`.
    pub fn fuse_rows(&self, rows: &[usize], text: Tokens) -> Result<Fused> {
        let (vision, tags) = (self.vision()?.rows(rows), self.tags()?.map(|tags| tags.rows(rows)));
        self.model.fuse(Streams { vision, text, tags })
    }

    /// The given `(picture, text)` pairs of rows, fused. Tags stay with their picture.
    pub fn fuse_pairs(&self, pairs: &[(usize, usize)]) -> Result<Fused> {
        let size = self.batch.size();
        if pairs.is_empty() || pairs.iter().any(|&(picture, text)| picture.max(text) >= size) {
            return Err(Error::Shape(format!("{pairs:?} are not one or more pairs of the batch's {size} rows")));
        }
        let (pictures, texts): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        self.fuse_rows(&pictures, self.text()?.rows(&texts))
    }
}

fn once<T: Clone>(cell: &OnceCell<T>, compute: impl FnOnce() -> Result<T>) -> Result<T> {
    match cell.get() {
        Some(value) => Ok(value.clone()),
        None => compute().map(|value| cell.get_or_init(|| value).clone()),
    }
}
