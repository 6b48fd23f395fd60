//! A classifier as one safetensors file: the adapter's arrays, and a JSON header in its metadata.

use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use vlm_adapters::{Adapter, Record};
use vlm_data::files::{check_writable, write_atomically};
use vlm_models::Identity;

use crate::{Classifier, Embedder, Error, LoadOptions, Result, Towers};

const KEY: &str = "vlm_adapter";
const FORMAT: u64 = 1;
/// Room for Tip-Adapter's keys of 300,000 pictures.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u64,
    classes: Vec<String>,
    model: Identity,
}

impl Classifier {
    /// Loads a saved classifier, and the tower for pictures of the model that it names.
    ///
    /// # Errors
    ///
    /// As [`Embedder::load_classifier`], and if the model does not load.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::default().load_classifier(path)
    }

    /// Writes it whole or not at all, with its labels and the identity of its model.
    ///
    /// # Errors
    ///
    /// As [`check_destination`](Self::check_destination), and if a write fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_destination(&path)?;
        let header = Header { format: FORMAT, classes: self.labels.clone(), model: self.model.identity()? };
        let record = self.adapter.to_record();
        let bytes: Vec<Vec<u8>> =
            record.values().map(|(_, values)| values.iter().flat_map(|value| value.to_le_bytes()).collect()).collect();
        let arrays = record.iter().zip(&bytes).map(|((name, (shape, _)), bytes)| {
            (name, TensorView::new(Dtype::F32, shape.clone(), bytes).expect("the values fill the shape"))
        });
        Ok(write_atomically(path.as_ref(), |out| {
            let metadata = [(KEY.to_owned(), serde_json::to_string(&header)?)];
            out.write_all(&safetensors::serialize(arrays, Some(metadata.into())).map_err(std::io::Error::other)?)
        })?)
    }

    /// Checks that a classifier can be saved as `path`, before the work of fitting it.
    ///
    /// # Errors
    ///
    /// If its folder is not writable, or it exists and is not an adapter: it might be a model's weights.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        check_writable(path)?;
        if path.metadata().is_ok_and(|file| file.len() > 0) && read(path).is_err() {
            let problem = "exists and is not an adapter, so it is kept; choose another name";
            return Err(vlm_data::Error::content(path, problem).into());
        }
        Ok(())
    }
}

impl Embedder {
    /// Loads a classifier that was saved with this model, at any precision and on any device.
    ///
    /// # Errors
    ///
    /// If the file is not a whole adapter, is of a later format, or was fitted for another model.
    pub fn load_classifier(&self, path: impl AsRef<Path>) -> Result<Classifier> {
        join(path.as_ref(), read(path.as_ref())?, self.clone())
    }
}

impl LoadOptions {
    /// Loads a saved classifier, as [`Classifier::load`] does.
    ///
    /// # Errors
    ///
    /// As [`Classifier::load`].
    pub fn load_classifier(&self, path: impl AsRef<Path>) -> Result<Classifier> {
        let (path, stored) = (path.as_ref(), read(path.as_ref())?);
        let name = &stored.0.model.name;
        let model = self.clone().towers(Towers::Image).load(name).map_err(|error| match error {
            Error::Model(cause) => {
                let problem = format!("was fitted for {name}; if that model has moved, name its new place ({cause})");
                vlm_data::Error::content(path, problem).into()
            }
            other => other,
        })?;
        join(path, stored, model)
    }
}

fn join(path: &Path, (header, adapter): (Header, Adapter), model: Embedder) -> Result<Classifier> {
    let (due, given) = (header.model, model.identity()?);
    let Some(difference) = due.difference(&given).or((adapter.dims()[1] != model.width()).then_some("sizes")) else {
        return Ok(Classifier { labels: header.classes, adapter, model });
    };
    let problem = format!(
        "was fitted for {}, and the model in use, {}, has other {difference}; use that model, or adapt again",
        due.name, given.name
    );
    Err(vlm_data::Error::content(path, problem).into())
}

fn read(path: &Path) -> vlm_data::Result<(Header, Adapter)> {
    let foreign = || vlm_data::Error::content(path, "is not an adapter; give a file that `vlm adapt --out` wrote");
    let damaged = |cause: &dyn std::fmt::Display| {
        vlm_data::Error::content(path, format!("is not a whole adapter ({cause}); copy it again, or adapt again"))
    };
    let file = path.metadata().map_err(vlm_data::Error::reading(path))?;
    if !file.is_file() || file.len() > MAX_BYTES {
        return Err(foreign());
    }
    let bytes = std::fs::read(path).map_err(vlm_data::Error::reading(path))?;
    // A safetensors file begins with a length and a JSON object.
    if bytes.get(size_of::<u64>()) != Some(&b'{') {
        return Err(foreign());
    }
    let (_, metadata) = SafeTensors::read_metadata(&bytes).map_err(|cause| damaged(&cause))?;
    let header = metadata.metadata().as_ref().and_then(|metadata| metadata.get(KEY)).ok_or_else(foreign)?;
    let header: serde_json::Value = serde_json::from_str(header).map_err(|cause| damaged(&cause))?;
    if let Some(later) = header["format"].as_u64().filter(|&format| format > FORMAT) {
        return Err(vlm_data::Error::later_format(path, later));
    }
    let header: Header = serde_json::from_value(header).map_err(|cause| damaged(&cause))?;

    let mut record = Record::new();
    for (name, array) in SafeTensors::deserialize(&bytes).map_err(|cause| damaged(&cause))?.iter() {
        if array.dtype() != Dtype::F32 {
            return Err(damaged(&format_args!("`{name}` is not f32")));
        }
        let values = array.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
        record.insert(name.into(), (array.shape().into(), values.collect()));
    }
    let adapter = Adapter::from_record(record, &vlm_core::host()).map_err(|cause| damaged(&cause))?;
    if adapter.dims()[0] != header.classes.len() {
        return Err(damaged(&"its classes do not go with its weights"));
    }
    Ok((header, adapter))
}
