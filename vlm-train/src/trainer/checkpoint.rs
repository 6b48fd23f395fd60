//! All that a run needs to go on exactly, as one safetensors file.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use burn::module::Module;
use burn::optim::{AdamState, AdaptiveMomentumState};
use burn::tensor::{Tensor, TensorData};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vlm_core::settings::first_difference;
use vlm_core::{Precision, Trainable, parameters, replace_parameters};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Trainer;
use crate::{Error, Result};

/// The version of the checkpoints that this release writes.
pub const CHECKPOINT_FORMAT: u64 = 1;
const FORMAT_KEY: &str = "vlm_checkpoint";
const STATE_KEY: &str = "state";

#[derive(Serialize, Deserialize)]
struct State {
    step: usize,
    config: Value,
    /// As it was asked for.
    precision: String,
    /// A hash of the weights that the run began with. Those that have not changed are not stored.
    start: u64,
    /// A hash of the stored tensors.
    checksum: u64,
    /// How many steps have moved each parameter.
    updates: BTreeMap<String, usize>,
    notes: Value,
}

/// A hash of each parameter's values, in order.
pub(super) fn hashes(model: &impl Module) -> Vec<u64> {
    parameters(model, None).into_iter().map(|it| xxh3_64(floats(it.values).as_bytes())).collect()
}

fn floats(values: Tensor<1>) -> TensorData {
    values.into_data().convert::<f32>()
}

fn checksum<'a>(tensors: impl Iterator<Item = (&'a str, &'a [u8])>) -> u64 {
    tensors.map(|(name, bytes)| xxh3_64_with_seed(bytes, xxh3_64(name.as_bytes()))).fold(0, u64::wrapping_add)
}

impl<M: Trainable> Trainer<'_, M> {
    /// Writes the weights that have changed, the optimiser's state and the step, whole or not at all. The `notes` are the caller's, such as its place in the data.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. An earlier one is then as it was.
    pub fn save(&self, path: impl AsRef<Path>, notes: &impl Serialize) -> Result<()> {
        let mut tensors = Vec::new();
        for (parameter, start) in parameters(self.model(), None).into_iter().zip(&self.start) {
            let values = floats(parameter.values);
            if parameter.is_trainable || xxh3_64(values.as_bytes()) != *start {
                tensors.push((format!("weights.{}", parameter.path), parameter.shape, values));
            }
        }
        for (path, AdamState { momentum }) in &self.optimizer.moments {
            for (kind, values) in [("means", &momentum.moment_1), ("squares", &momentum.moment_2)] {
                tensors.push((format!("{kind}.{path}"), values.dims().into(), floats(values.clone())));
            }
        }
        let (path, partial) = (path.as_ref(), path.as_ref().with_added_extension("partial"));
        let write = || {
            let state = State {
                step: self.done,
                config: serde_json::to_value(&self.config)?,
                precision: self.precision.to_string(),
                start: self.start_hash(),
                checksum: checksum(tensors.iter().map(|(name, _, values)| (name.as_str(), values.as_bytes()))),
                updates: self.optimizer.moments.iter().map(|(path, it)| (path.clone(), it.momentum.time)).collect(),
                notes: serde_json::to_value(notes)?,
            };
            write_tensors(&partial, &tensors, &state)?;
            fs::rename(&partial, path)
        };
        write().map_err(|cause| {
            fs::remove_file(&partial).ok();
            Error::file(path, format!("cannot be written ({cause}); check its folder and the disk's space"))
        })
    }

    /// Takes up what [`save`](Self::save) wrote, and gives its notes. The trainer must have been made from the same model and config.
    /// If its precision is automatic, it takes any that the run was given.
    ///
    /// # Errors
    ///
    /// If the file is unreadable, damaged or of a later format, or the run began with other weights or settings. Nothing has then changed.
    pub fn resume<T: DeserializeOwned>(&mut self, path: impl AsRef<Path>) -> Result<T> {
        let path = path.as_ref();
        let damaged = |cause: &dyn ToString| {
            Error::file(path, format!("is damaged ({}); restore it from a copy, or start again", cause.to_string()))
        };
        let bytes =
            fs::read(path).map_err(|cause| Error::file(path, format!("cannot be read ({cause}); check its path")))?;
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|cause| damaged(&cause))?;
        let entry = |key: &str| header.metadata().as_ref().and_then(|all| all.get(key)).map_or("", String::as_str);
        match entry(FORMAT_KEY).parse() {
            Ok(CHECKPOINT_FORMAT) => {}
            Ok(later) => {
                return Err(Error::file(
                    path,
                    format!("was saved in format {later}, by a later version of vlm; upgrade to read it"),
                ));
            }
            Err(_) => return Err(Error::file(path, "is not a checkpoint of training; give one that a run wrote")),
        }
        let state: State = serde_json::from_str(entry(STATE_KEY)).map_err(|cause| damaged(&cause))?;
        let tensors = SafeTensors::deserialize(&bytes).map_err(|cause| damaged(&cause))?;
        if checksum(tensors.iter().map(|(name, view)| (name, view.data()))) != state.checksum {
            return Err(damaged(&"its checksum is wrong"));
        }
        let mut config = serde_json::to_value(&self.config).expect("it is plain data");
        // It changes no result, and is the remedy for a run that ran out of memory.
        config["recompute"] = state.config["recompute"].clone();
        let other = first_difference(&state.config, &config).map(|key| format!("another `{key}`"));
        if let Some(other) = other.or((state.start != self.start_hash()).then(|| "other weights".into())) {
            return Err(Error::file(
                path,
                format!("is of a run that began with {other}; resume it as it was, or start a new one"),
            ));
        }
        let notes = T::deserialize(&state.notes).map_err(|cause| damaged(&cause))?;

        let read = |kind: &str, path: &str, like: &Tensor<1>| {
            let values = tensors.tensor(&format!("{kind}.{path}")).ok()?.data().as_chunks().0;
            let values: Vec<f32> = values.iter().copied().map(f32::from_le_bytes).collect();
            ([values.len()] == like.dims())
                .then(|| Tensor::from_data(TensorData::new(values, like.dims()), &like.device()))
        };
        let (mut moments, mut used) = (BTreeMap::new(), 0);
        let model = replace_parameters(self.model().clone(), |it| {
            let values = read("weights", &it.path, &it.values)?;
            let [means, squares] = ["means", "squares"].map(|kind| read(kind, &it.path, &it.values));
            if let Some(((means, squares), &updates)) = means.zip(squares).zip(state.updates.get(&it.path)) {
                moments.insert(it.path, AdamState::new(AdaptiveMomentumState::new(updates, means, squares)));
            }
            used += 1;
            Some(values)
        });
        if used + 2 * moments.len() != tensors.len() {
            return Err(Error::file(
                path,
                "has tensors that this model lacks; resume it with the model that it began with",
            ));
        }
        (self.model, self.optimizer.moments, self.done) = (Some(model), moments, state.step);
        let asked =
            [Precision::F32, Precision::Bf16, Precision::F16].into_iter().find(|it| it.to_string() == state.precision);
        if let (Precision::Auto, Some(asked)) = (self.precision, asked) {
            self.set_precision(asked);
        }
        Ok(notes)
    }

    fn start_hash(&self) -> u64 {
        self.start.iter().fold(0, |all, hash| xxh3_64_with_seed(&hash.to_le_bytes(), all))
    }
}

/// safetensors' own writers hold a second copy, or leave a file of a random name behind a kill.
fn write_tensors(path: &Path, tensors: &[(String, Vec<usize>, TensorData)], state: &State) -> io::Result<()> {
    let mut end = 0;
    let infos = tensors.iter().map(|(name, shape, values)| {
        let start = end;
        end += values.as_bytes().len();
        (name.clone(), TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets: (start, end) })
    });
    let entries =
        [(FORMAT_KEY.into(), CHECKPOINT_FORMAT.to_string()), (STATE_KEY.into(), serde_json::to_string(state)?)];
    let mut header =
        serde_json::to_vec(&Metadata::new(Some(HashMap::from(entries)), infos.collect()).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let mut file = File::create(path)?;
    file.write_all(&[&(header.len() as u64).to_le_bytes(), &header[..]].concat())?;
    tensors.iter().try_for_each(|(.., values)| file.write_all(values.as_bytes()))?;
    file.sync_all()
}
