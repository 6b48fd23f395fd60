use std::path::Path;
use std::sync::Arc;

use burn::tensor::Device;
use vlm_models::{FromPretrained, ModelFiles, Pretrained};

use crate::workers::Workers;
use crate::{Detector, Download, Embedder, Hub, Precision, Result, Towers};

/// How an [`Embedder`] or a [`Detector`] is loaded. Start from [`Embedder::options`].
#[derive(Debug, Clone)]
#[must_use]
pub struct LoadOptions {
    towers: Towers,
    pub(crate) precision: Precision,
    threads: usize,
    pub(crate) device: Device,
    hub: Hub,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            towers: Towers::All,
            precision: Precision::Auto,
            threads: 0,
            device: Device::flex(),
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

    /// The burn device to run on. The default is the CPU.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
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
        let workers = Workers::new(self.threads)?;
        let files = ModelFiles::open(model, &self.hub)?;
        let model = Pretrained::load(&files, self.towers, &self.device)?;
        let model = workers.run(|| model.pack(self.precision));
        Ok(Embedder::new(model, workers, self.device.clone()))
    }

    /// Loads `model`, as [`Detector::load`] does. For a detector, [`Precision::Auto`] is f32.
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`].
    pub fn load_detector(&self, model: impl AsRef<Path>) -> Result<Detector> {
        let (model, workers) = self.for_detector().load_packed(model.as_ref())?;
        Ok(Detector::new(model, workers, self.device.clone()))
    }

    /// Any bf16 in a detector moves its scores enough to add or drop objects, so it must be asked for.
    pub(crate) fn for_detector(&self) -> Self {
        self.clone().precision(if self.precision == Precision::Auto { Precision::F32 } else { self.precision })
    }

    pub(crate) fn load_packed<M: FromPretrained>(&self, model: &Path) -> Result<((M, M::Processor), Workers)> {
        let workers = Workers::new(self.threads)?;
        let (module, processor) = M::from_files(&ModelFiles::open(model, &self.hub)?, &self.device)?;
        Ok(((workers.run(|| vlm_core::pack(module, self.precision)), processor), workers))
    }
}
