use std::cell::OnceCell;

use burn::tensor::{Device, Tensor};

use crate::{Batch, Error, Fused, Model, Result, Streams, Text, Tokens};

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
}

impl<'a> Pass<'a> {
    /// Computes nothing yet.
    pub fn new(model: &'a dyn Model, batch: &'a Batch) -> Self {
        let (vision, text, tags, embeddings, fused) = Default::default();
        Self { model, batch, vision, text, tags, embeddings, fused }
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

    /// The encoded pictures.
    pub fn vision(&self) -> Result<Tokens> {
        once(&self.vision, || self.model.encode_vision(self.batch.visual(), None))
    }

    /// The encoded texts.
    pub fn text(&self) -> Result<Tokens> {
        once(&self.text, || self.model.encode_text(self.batch.text()))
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

    /// The given `(picture, text)` pairs of rows, fused. Tags stay with their picture.
    pub fn fuse_pairs(&self, pairs: &[(usize, usize)]) -> Result<Fused> {
        let size = self.batch.size();
        if pairs.is_empty() || pairs.iter().any(|&(picture, text)| picture.max(text) >= size) {
            return Err(Error::Shape(format!("{pairs:?} are not one or more pairs of the batch's {size} rows")));
        }
        let (pictures, texts): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let tags = self.tags()?.map(|tags| tags.rows(&pictures));
        self.model.fuse(Streams { vision: self.vision()?.rows(&pictures), text: self.text()?.rows(&texts), tags })
    }
}

fn once<T: Clone>(cell: &OnceCell<T>, compute: impl FnOnce() -> Result<T>) -> Result<T> {
    match cell.get() {
        Some(value) => Ok(value.clone()),
        None => compute().map(|value| cell.get_or_init(|| value).clone()),
    }
}
