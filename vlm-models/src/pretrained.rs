use std::collections::HashMap;
use std::path::{Path, PathBuf};

use burn::module::Module;
use burn::tensor::Device;
use vlm_core::layers::Similarity;
use vlm_core::{Model, Precision, VisualKind, parameters, replace_parameters};
use vlm_data::picture::ImageProcessor;
use vlm_data::text::TextProcessor;
use vlm_encoders::{PatchEncoder, TextTransformer};
use vlm_fusion::{TwoTowers, Vlp};

use crate::families::{ModelConfig, Tokenization};
use crate::network::{self, Network, Towers};
use crate::weights::{self, Bindings, Checkpoint};
use crate::{Error, Identity, ModelFiles, ModelKind, Preprocessing, Registry, Result, image_settings};

/// A dual encoder with its weights, and the preprocessing that it was trained with.
#[derive(Debug)]
pub struct Pretrained {
    network: Network,
    images: Option<ImageProcessor>,
    texts: Option<TextProcessor>,
    precision: Precision,
    device: Device,
    name: String,
    pinned_name: String,
    checkpoint: Checkpoint,
    bindings: Bindings,
    /// The config, tokenizer and preprocessing files; `None` if a tower was left out, or the model is a composed one.
    companions: Option<Vec<PathBuf>>,
}

impl Pretrained {
    /// Loads a model onto `device`.
    ///
    /// Safetensors files stay mapped while the model lives: replace them by renaming, never by
    /// writing into them.
    ///
    /// # Errors
    ///
    /// If a file is missing or damaged, the model type is not supported, the checkpoint lacks a
    /// chosen tower, or its tensors are not exactly those that its config describes.
    pub fn load(files: &ModelFiles, towers: Towers, device: &Device) -> Result<Self> {
        if files.kind()? == ModelKind::Composed {
            return Self::of_composed(files, towers, device);
        }
        let mut config = ModelConfig::read(files.get("config.json")?)?;
        config.check_has(towers)?;
        let vision = config.vision.as_ref().filter(|_| towers != Towers::Text);
        let text = config.text.as_ref().filter(|_| towers != Towers::Image);

        // The small files come first, so that a fault in them shows before the weights are downloaded.
        let mut companions = vec![config.path.clone()];
        let (mut images, mut texts) = (None, None);
        if let Some(vision) = vision {
            let defaults = config.family.defaults().image_processor;
            let (processor, path) = image_settings::read(files, defaults)?;
            image_settings::check_size(&processor, vision.image_size.0, vision.patch_size.0)
                .map_err(Error::settings(&path))?;
            companions.push(path);
            images = Some(processor);
        }
        if let Some(text) = text {
            let Tokenization { cleanup, tokenizer, pad_to, files } = config.family.tokenization(files)?;
            companions.extend(files);
            let (max_length, vocabulary) = (text.max_position_embeddings.0, text.vocab_size.0);
            texts = Some(TextProcessor { cleanup, tokenizer, max_length, vocabulary, pad_to });
        }

        let checkpoint = Checkpoint::open(files)?;
        let mut keys = config.fit_to(&checkpoint);
        let unused = config.keep_only(towers);
        keys.ignored.extend(unused);
        let network = network::assemble(&config, device).map_err(Error::settings(&config.path))?;
        let (network, bindings) = weights::load(network, &checkpoint, &keys)?;
        files.remember();
        Ok(Self {
            network,
            images,
            texts,
            precision: Precision::F32,
            device: device.clone(),
            name: files.whole_name(),
            pinned_name: files.pinned_name(),
            checkpoint,
            bindings,
            companions: unused.is_empty().then_some(companions),
        })
    }

    /// The embeddings that a composed model has before its modalities mix.
    fn of_composed(files: &ModelFiles, towers: Towers, device: &Device) -> Result<Self> {
        let ((task, checkpoint, bindings), path) =
            (Registry::default().read(files, device)?, files.get("config.json")?);
        let refuse = |problem: &str| {
            Error::content(&path, format!("{problem}, so it gives no vectors here; load it through `Registry`"))
        };
        let Preprocessing { images, texts, .. } = Preprocessing::from_files(files)?;
        if task.model().profile().vision.takes != VisualKind::Pixels || images.is_none() || texts.is_none() {
            return Err(refuse("the model does not take plain pictures and texts with preprocessing of its own"));
        }
        let similarity = task.similarity().ok_or_else(|| refuse("the model has no `contrastive` objective"))?;
        let (similarity, (vision, text, fusion)) = (similarity.clone(), task.into_model().into_parts());
        let parts = text.downcast_ref::<TextTransformer>().cloned().zip(vlm_fusion::embeddings_of(&fusion));
        let (text, dual) = parts.ok_or_else(|| {
            refuse("the model's embeddings come through its fusion's layers, or from parts of your own")
        })?;
        let (vision, text) = Vlp::new(vision, text, dual).map_err(Error::settings(&path))?.into_towers();
        let (vision, text) = ((towers != Towers::Text).then_some(vision), (towers != Towers::Image).then_some(text));
        Ok(Self {
            images: images.filter(|_| vision.is_some()),
            texts: texts.filter(|_| text.is_some()),
            network: TwoTowers::new(vision, text, similarity).map_err(Error::settings(&path))?,
            precision: Precision::F32,
            device: device.clone(),
            name: files.whole_name(),
            pinned_name: files.pinned_name(),
            checkpoint,
            bindings,
            companions: None,
        })
    }

    /// Prepares the network for fast inference; see [`vlm_core::pack`].
    #[must_use]
    pub fn pack(self, precision: Precision) -> Self {
        let precision = precision.resolve(&self.device);
        // Weights that were rounded once stay rounded.
        let precision = if self.precision == Precision::F32 { precision } else { self.precision };
        Self { network: network::pack(self.network, precision, &self.device), precision, ..self }
    }

    /// The precision of the network's products.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The burn module.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Prepares pictures, if their tower is loaded.
    pub fn image_processor(&self) -> Option<&ImageProcessor> {
        self.images.as_ref()
    }

    /// Prepares texts, if their tower is loaded.
    pub fn text_processor(&self) -> Option<&TextProcessor> {
        self.texts.as_ref()
    }

    /// What tells its pictures' vectors from another model's; `None` unless their tower is loaded. It reads that tower's weights again.
    ///
    /// # Errors
    ///
    /// If they can no longer be read.
    pub fn identity(&self) -> Result<Option<Identity>> {
        let Some((tower, processor)) = self.network.vision().zip(self.images.clone()) else { return Ok(None) };
        let weights = weights::fingerprint(tower, &self.bindings, &self.checkpoint)?;
        Ok(Some(Identity { name: self.name.clone(), weights, preprocessing: processor.into() }))
    }

    /// A hash of the checkpoint's tower for texts, whether or not that is loaded.
    ///
    /// # Errors
    ///
    /// If its weights can no longer be read.
    pub fn text_fingerprint(&self) -> Result<String> {
        let is_weight = |name: &&str| {
            ["text_", "model.text.", "model.fusion."].iter().any(|start| name.starts_with(start))
                && !name.ends_with("position_ids")
        };
        weights::fingerprint_of(self.checkpoint.names().filter(is_weight).collect(), &self.checkpoint)
    }

    /// Where these very weights are: a folder's whole path, or a Hub name with its commit.
    pub fn pinned_name(&self) -> &str {
        &self.pinned_name
    }

    /// Writes the weights, config, tokenizer and preprocessing to a new or empty folder, in
    /// transformers' format. The folder appears whole or not at all.
    ///
    /// # Errors
    ///
    /// If a tower was left out, the weights were rounded, the folder holds something, or a write fails.
    pub fn save(&self, folder: &Path) -> Result<()> {
        self.write(&self.network, folder)
    }

    /// As [`save`](Self::save), with the weights of `trained`, which was made of this network's parts, and with its `similarity`. Adapters are merged.
    ///
    /// # Errors
    ///
    /// As [`save`](Self::save).
    pub fn save_trained(&self, trained: &impl Module, similarity: &Similarity, folder: &Path) -> Result<()> {
        let by_id: HashMap<_, _> =
            parameters(&trained.valid().materialize(), None).into_iter().map(|it| (it.id, it.values)).collect();
        let own: HashMap<_, _> =
            parameters(similarity, None).into_iter().map(|it| (format!("similarity.{}", it.path), it.values)).collect();
        self.write(
            &replace_parameters(self.network.valid(), |it| own.get(&it.path).or(by_id.get(&it.id)).cloned()),
            folder,
        )
    }

    fn write(&self, network: &Network, folder: &Path) -> Result<()> {
        let left_out = || {
            Error::Save(
                "a tower was left out, or a composed model's fusion; load it with `Towers::All`, or through `Registry`"
                    .into(),
            )
        };
        let companions = self
            .companions
            .as_ref()
            .ok_or_else(left_out)?
            .iter()
            .map(|path| (path.file_name().unwrap_or_default(), path));
        weights::save(network, Some((&self.bindings, &self.checkpoint)), &weights::read_companions(companions)?, folder)
    }

    pub(crate) fn into_vision(self) -> (PatchEncoder, ImageProcessor) {
        self.network
            .vision()
            .and_then(|tower| tower.encoder().downcast_ref().cloned())
            .zip(self.images)
            .expect("the tower was asked for")
    }

    pub(crate) fn into_text(self) -> (TextTransformer, TextProcessor) {
        self.network.text().map(|tower| tower.encoder().clone()).zip(self.texts).expect("the tower was asked for")
    }
}
