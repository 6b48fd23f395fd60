use std::path::{Path, PathBuf};

use crate::hub::{Hub, Snapshot};
use crate::source::Source;
use crate::{Error, Result};

/// What a model's config says that it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    /// CLIP or SigLIP.
    DualEncoder,
    /// A language model that reads pictures.
    Multimodal,
    /// One that was composed and saved with this library, or that loads as such: VisualBERT, ViLT, LXMERT, BLIP or FLAVA.
    Composed,
    /// Any other, such as a lone encoder.
    Other,
}

/// The files of one model, in a folder or at one commit on the Hub.
#[derive(Debug)]
pub struct ModelFiles {
    name: String,
    folder: PathBuf,
    snapshot: Option<Snapshot>,
    hub: Hub,
}

impl ModelFiles {
    /// Opens `model`: a folder if there is one of that name, and otherwise `owner/name` on the Hub.
    ///
    /// `owner/name@revision` pins a branch, a tag or a commit. Files are downloaded as they are asked for.
    ///
    /// # Errors
    ///
    /// If there is no such folder, and neither the Hub nor the cache has the model.
    pub fn open(model: impl AsRef<Path>, hub: &Hub) -> Result<Self> {
        let model = model.as_ref();
        let name = model.to_string_lossy().into_owned();
        if model.is_dir() {
            return Ok(Self { name, folder: model.into(), snapshot: None, hub: hub.clone() });
        }
        if model.exists() {
            return Err(Error::Name(name));
        }
        let snapshot = Snapshot::open(hub, &name)?;
        Ok(Self { name, folder: snapshot.folder(), snapshot: Some(snapshot), hub: hub.clone() })
    }

    /// What kind of model it is.
    ///
    /// # Errors
    ///
    /// If its config cannot be read.
    pub fn kind(&self) -> Result<ModelKind> {
        let source = Source::open(self)?;
        Ok(match source.model_type.as_str() {
            crate::composed::MODEL_TYPE => ModelKind::Composed,
            other if crate::fused::find(other).is_some() => ModelKind::Composed,
            _ if source.is_dual_encoder() => ModelKind::DualEncoder,
            _ if source.config.get("vision_config").is_some() => ModelKind::Multimodal,
            _ => ModelKind::Other,
        })
    }

    /// The path of one of its files, if it has that.
    ///
    /// # Errors
    ///
    /// If the file cannot be downloaded.
    pub fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        self.find_any(&[name])
    }

    /// Another model, from the same Hub.
    pub(crate) fn another(&self, model: &str) -> Result<Self> {
        Self::open(model, &self.hub)
    }

    /// The name that opens it from any working folder.
    pub(crate) fn whole_name(&self) -> String {
        let folder = self.folder.canonicalize().ok().filter(|_| self.snapshot.is_none());
        folder.map_or_else(|| self.name.clone(), |folder| folder.to_string_lossy().into_owned())
    }

    /// The same, for these very files, wherever the model's branch may go.
    pub(crate) fn pinned_name(&self) -> String {
        let unpinned = self.name.split('@').next().unwrap_or_default();
        self.snapshot.as_ref().map_or_else(|| self.whole_name(), |snapshot| format!("{unpinned}@{}", snapshot.commit()))
    }

    /// The path of a file that must exist.
    pub(crate) fn get(&self, name: &str) -> Result<PathBuf> {
        self.get_any(&[name])
    }

    /// The path of one of several files that would each do.
    pub(crate) fn get_any(&self, names: &[&str]) -> Result<PathBuf> {
        self.find_any(names)?.ok_or_else(|| {
            let remedy =
                self.snapshot.as_ref().map_or("copy it from the model's source into that folder", Snapshot::remedy);
            Error::MissingFile { model: self.name.clone(), file: names.join(" or "), remedy: remedy.into() }
        })
    }

    /// The first of `names` that is on this machine, or else the first that the Hub has.
    pub(crate) fn find_any(&self, names: &[&str]) -> Result<Option<PathBuf>> {
        if let Some(path) = names.iter().map(|name| self.folder.join(name)).find(|path| path.is_file()) {
            return Ok(Some(path));
        }
        let Some(snapshot) = &self.snapshot else { return Ok(None) };
        names.iter().find_map(|name| snapshot.fetch(name).transpose()).transpose()
    }

    /// Lets later runs find these files with no network. It comes after a successful load, so that
    /// an update that fails halfway leaves the earlier commit in use.
    pub(crate) fn remember(&self) {
        self.snapshot.iter().for_each(Snapshot::remember);
    }
}
