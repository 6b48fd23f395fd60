use std::path::{Path, PathBuf};
use std::sync::Arc;

use burn::tensor::Device;
use vlm_core::AnyVision;
use vlm_core::Rng;
use vlm_data::picture::{ImageProcessor, find_images};
use vlm_data::text::TextProcessor;
use vlm_encoders::TextTransformer;
use vlm_fusion::Tower;
use vlm_models::{Identity, Pretrained};

use crate::engine::Engine;
use crate::{Embedding, Error, ImageSource, LoadOptions, Precision, Result};

/// A pretrained model that puts pictures and texts in one space.
///
/// Share it between threads by reference, or by cloning, which copies no weights. An input's
/// vector does not depend on what else is embedded with it.
#[derive(Clone)]
pub struct Embedder {
    model: Arc<Pretrained>,
    pub(crate) engine: Arc<Engine>,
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

    pub(crate) fn new(model: Pretrained, engine: Engine) -> Self {
        Self { model: Arc::new(model), engine: Arc::new(engine) }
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
        self.engine.workers.threads()
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.engine.device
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
        self.embed_views(images.into_iter().map(|image| ((), Ok((image.into(), None))))).map(|((), result)| result)
    }

    /// Augments each picture that comes with a generator.
    pub(crate) fn embed_views<'a, Tag>(
        &self,
        views: impl Iterator<Item = (Tag, Result<(ImageSource<'a>, Option<Rng>)>)>,
    ) -> impl Iterator<Item = (Tag, Result<Embedding>)> {
        let parts = self.images().map(|(tower, processor)| {
            (tower, |(source, rng): (ImageSource, Option<Rng>)| match rng {
                None => Ok(processor.prepare(&source)?),
                Some(mut rng) => Ok(processor.prepare_augmented(&source, &mut rng)?),
            })
        });
        self.engine.embed(parts, views)
    }

    /// As [`embed_images`](Self::embed_images), for the pictures that [`find_images`] finds among
    /// files and folders. Each vector comes with its path, and an error names its own.
    pub fn embed_files(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> impl Iterator<Item = Result<(PathBuf, Embedding)>> {
        self.embed_found(find_images(paths))
    }

    /// The same, for pictures that the caller has found. What could not be found stays an error in its place.
    pub fn embed_found(
        &self,
        found: impl Iterator<Item = vlm_data::Result<PathBuf>>,
    ) -> impl Iterator<Item = Result<(PathBuf, Embedding)>> {
        let inputs = found.map(|found| match found {
            Ok(path) => (path.clone(), Ok((path.into(), None))),
            Err(error) => (PathBuf::new(), Err(error.into())),
        });
        self.embed_views(inputs).map(|(path, result)| Ok((path, result?)))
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
        let parts = self.texts().map(|(tower, processor)| (tower, |text: String| Ok(processor.prepare(&text)?)));
        self.engine.embed(parts, inputs).map(|((), result)| result)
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
        self.engine.workers.run(|| self.model.identity())?.ok_or(Error::MissingTower("pictures"))
    }

    pub(crate) fn images(&self) -> Result<(&Tower<AnyVision>, &ImageProcessor), &'static str> {
        self.model.network().vision().zip(self.model.image_processor()).ok_or("pictures")
    }

    pub(crate) fn texts(&self) -> Result<(&Tower<TextTransformer>, &TextProcessor), &'static str> {
        self.model.network().text().zip(self.model.text_processor()).ok_or("texts")
    }

    /// [`scale`](Self::scale), for work that needs both towers.
    pub(crate) fn require_both(&self) -> Result<f32> {
        self.scale().ok_or(Error::MissingTower(self.images().err().unwrap_or("texts")))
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
