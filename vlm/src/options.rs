use std::path::Path;
use std::sync::Arc;

use burn::tensor::Device;
use vlm_models::{FromPretrained, ModelFiles, ModelKind, Pretrained};

use crate::engine::Engine;
use crate::{DeviceChoice, Download, Embedder, Hub, Precision, Result, Towers};

/// How an [`Embedder`] or any other model is loaded. Start from [`Embedder::options`].
#[derive(Debug, Clone)]
#[must_use]
pub struct LoadOptions {
    towers: Towers,
    pub(crate) precision: Precision,
    pub(crate) threads: usize,
    device: DeviceChoice,
    burn_device: Option<Device>,
    pub(crate) hub: Hub,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            towers: Towers::All,
            precision: Precision::Auto,
            threads: 0,
            device: DeviceChoice::Auto,
            burn_device: None,
            hub: Hub::default(),
        }
    }
}

impl LoadOptions {
    /// Loads one tower only.
    pub fn towers(self, towers: Towers) -> Self {
        Self { towers, ..self }
    }

    /// The numbers that products multiply.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The most threads that work at once, decoding included, however many call the model.
    /// The default, 0, is one for each core that the process may use.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Where to run. The default is the best GPU that this build can use, and otherwise the CPU.
    pub fn device(self, device: DeviceChoice) -> Self {
        Self { device, burn_device: None, ..self }
    }

    /// Runs on a burn device of your own, such as one that shares an application's wgpu queue.
    pub fn burn_device(self, device: Device) -> Self {
        Self { burn_device: Some(device), ..self }
    }

    /// Replaces the Hub's settings, which otherwise come from the environment.
    pub fn hub(self, hub: Hub) -> Self {
        let mut options = Self { hub, ..self };
        options.hub.on_download = options.hub.on_download.or(self.hub.on_download);
        options
    }

    /// Reports the progress of downloads.
    pub fn on_download(mut self, report: impl Fn(Download) + Send + Sync + 'static) -> Self {
        self.hub.on_download = Some(Arc::new(report));
        self
    }

    /// Loads `model`, as [`Embedder::load`] does.
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`].
    pub fn load(&self, model: impl AsRef<Path>) -> Result<Embedder> {
        let engine = self.engine()?;
        let model = Pretrained::load(&self.files(model.as_ref())?, self.towers, &engine.device)?;
        Ok(Embedder::new(engine.run(|| model.pack(self.precision)), engine))
    }

    /// What kind of model `model` is, by its config.
    ///
    /// # Errors
    ///
    /// If that cannot be had or read.
    pub fn kind_of(&self, model: impl AsRef<Path>) -> Result<ModelKind> {
        Ok(self.files(model.as_ref())?.kind()?)
    }

    /// Half precision in a detector moves its scores enough to add or drop objects, so it must be asked for.
    pub(crate) fn for_detector(&self) -> Self {
        self.clone().precision(if self.precision == Precision::Auto { Precision::F32 } else { self.precision })
    }

    pub(crate) fn engine(&self) -> Result<Engine> {
        Engine::new(self.threads, self.open_device()?)
    }

    pub(crate) fn open_device(&self) -> Result<Device> {
        Ok(self.burn_device.clone().map_or_else(|| self.device.open(), Ok)?)
    }

    pub(crate) fn files(&self, model: &Path) -> Result<ModelFiles> {
        Ok(ModelFiles::open(model, &self.hub)?)
    }

    pub(crate) fn load_packed<M: FromPretrained>(
        &self,
        files: &ModelFiles,
        engine: &Engine,
    ) -> Result<(M, M::Processor)> {
        let (module, processor) = M::from_files(files, &engine.device)?;
        Ok((engine.run(|| vlm_core::pack(module, self.precision)), processor))
    }
}
