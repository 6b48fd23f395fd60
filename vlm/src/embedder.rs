use std::path::{Path, PathBuf};
use std::sync::Arc;

use burn::tensor::Device;
use vlm_core::Rng;
use vlm_data::picture::find_images;
use vlm_models::{Identity, Pretrained};

use crate::stream::{self, Images, Texts};
use crate::workers::Workers;
use crate::{Embedding, Error, ImageSource, LoadOptions, Precision, Result};

/// A pretrained model that puts pictures and texts in one space.
///
/// Share it between threads by reference, or by cloning, which copies no weights. An input's
/// vector does not depend on what else is embedded with it.
#[derive(Clone)]
pub struct Embedder {
    model: Arc<Pretrained>,
    pub(crate) workers: Arc<Workers>,
    pub(crate) device: Device,
}

impl Embedder {
    /// Loads a CLIP or SigLIP model from a folder, or by its name on the Hugging Face Hub.
    ///
    /// `owner/name@revision` pins a branch, a tag or a commit. Downloads go to the standard
    /// Hugging Face cache.
    ///
    /// # Errors
    ///
    /// If a file cannot be had or is damaged, the model type is not supported, or the tensors are
    /// not exactly those that the config describes.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::options().load(model)
    }

    /// Settings to load with, other than the defaults.
    pub fn options() -> LoadOptions {
        LoadOptions::default()
    }

    pub(crate) fn new(model: Pretrained, workers: Workers, device: Device) -> Self {
        Self { model: Arc::new(model), workers: Arc::new(workers), device }
    }

    /// The number of values in a vector.
    pub fn width(&self) -> usize {
        let network = self.model.network();
        network.vision().map(|tower| tower.width()).or(network.text().map(|tower| tower.width())).unwrap_or(0)
    }

    /// The model's own factor on a cosine, which makes it a logit; `None` unless both towers are loaded.
    pub fn scale(&self) -> Option<f32> {
        self.model.network().similarity().map(|similarity| similarity.scale().into_scalar())
    }

    /// The precision in use; never [`Precision::Auto`].
    pub fn precision(&self) -> Precision {
        self.model.precision()
    }

    /// The number of threads that do the model's work.
    pub fn threads(&self) -> usize {
        self.workers.threads()
    }

    /// The burn module and its preprocessing, for those who work with tensors.
    pub fn pretrained(&self) -> &Pretrained {
        &self.model
    }

    /// Embeds a picture: a path, a file's bytes, or a decoded image.
    ///
    /// # Errors
    ///
    /// If the picture cannot be read, or the tower for pictures is not loaded.
    pub fn embed_image<'a>(&self, image: impl Into<ImageSource<'a>>) -> Result<Embedding> {
        self.embed_images([image]).next().expect("one result for each input")
    }

    /// Embeds pictures lazily, giving one result for each, in order.
    ///
    /// Only a few are held at a time, and they are decoded in parallel. A picture that cannot be
    /// read gives an error, and the others are not affected.
    pub fn embed_images<'a>(
        &self,
        images: impl IntoIterator<Item = impl Into<ImageSource<'a>>>,
    ) -> impl Iterator<Item = Result<Embedding>> {
        self.embed_views(images.into_iter().map(|image| (image.into(), None)))
    }

    /// Augments each picture that comes with a generator.
    pub(crate) fn embed_views<'a>(
        &self,
        views: impl Iterator<Item = (ImageSource<'a>, Option<Rng>)>,
    ) -> impl Iterator<Item = Result<Embedding>> {
        let inputs = views.map(|view| ((), Ok(view)));
        stream::embed(|| self.images(), &self.workers, &self.device, inputs).map(|((), result)| result)
    }

    /// As [`embed_images`](Self::embed_images), for the pictures that [`find_images`] finds among
    /// files and folders. Each vector comes with its path, and an error names its own.
    pub fn embed_files(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> impl Iterator<Item = Result<(PathBuf, Embedding)>> {
        let inputs = find_images(paths).map(|found| match found {
            Ok(path) => (path.clone(), Ok((path.into(), None))),
            Err(error) => (PathBuf::new(), Err(error.into())),
        });
        stream::embed(|| self.images(), &self.workers, &self.device, inputs).map(|(path, result)| Ok((path, result?)))
    }

    /// Embeds a text. If it is too long for the model, its start is used; see [`Embedding::is_truncated`].
    ///
    /// # Errors
    ///
    /// If the text cannot be tokenized, or the tower for texts is not loaded.
    pub fn embed_text(&self, text: impl AsRef<str>) -> Result<Embedding> {
        self.embed_texts([text]).next().expect("one result for each input")
    }

    /// Embeds texts lazily, giving one result for each, in order.
    pub fn embed_texts(
        &self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> impl Iterator<Item = Result<Embedding>> {
        let inputs = texts.into_iter().map(|text| ((), Ok(text.as_ref().to_owned())));
        stream::embed(|| self.texts(), &self.workers, &self.device, inputs).map(|((), result)| result)
    }

    /// Writes the model to a new folder that both this library and transformers can load.
    ///
    /// # Errors
    ///
    /// As [`Pretrained::save`].
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        Ok(self.model.save(folder.as_ref())?)
    }

    pub(crate) fn identity(&self) -> Result<Identity> {
        self.model.identity()?.ok_or(Error::MissingTower("pictures"))
    }

    pub(crate) fn images(&self) -> Result<Images<'_>> {
        let parts = self.model.image_processor().zip(self.model.network().vision());
        parts.map(|(processor, tower)| Images(processor, tower)).ok_or(Error::MissingTower("pictures"))
    }

    pub(crate) fn texts(&self) -> Result<Texts<'_>> {
        let parts = self.model.text_processor().zip(self.model.network().text());
        parts.map(|(processor, tower)| Texts(processor, tower)).ok_or(Error::MissingTower("texts"))
    }
}

impl std::fmt::Debug for Embedder {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Embedder")
            .field("width", &self.width())
            .field("threads", &self.threads())
            .finish_non_exhaustive()
    }
}
