use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapOptions;
use pytorch_reader::PytorchReader;
use safetensors::SafeTensors;
use serde::Deserialize;
use vlm_data::files::read_json;

use super::FORMAT;
use super::stored::{Float, Location, Stored, map};
use crate::hub::is_plain_path;
use crate::{Error, ModelFiles, Result};

/// In transformers' order of preference.
const FILES: [&str; 4] =
    ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"];

/// The tensors of a model's weight files, by name.
pub(crate) struct Checkpoint {
    /// The file, or the index of its shards.
    pub path: PathBuf,
    pub(super) tensors: BTreeMap<String, Stored>,
}

impl std::fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl Checkpoint {
    /// One of transformers' checkpoints, with today's names.
    pub fn open(files: &ModelFiles) -> Result<Self> {
        Self::open_as(files, modern_name)
    }

    /// With the names as they are stored; burn's own norms say `gamma` and `beta`.
    pub fn open_verbatim(files: &ModelFiles) -> Result<Self> {
        Self::open_as(files, str::to_owned)
    }

    fn open_as(files: &ModelFiles, rename: fn(&str) -> String) -> Result<Self> {
        let path = files.get_any(&FILES)?;
        let shards = if has_extension(&path, "json") { shards(&path, files)? } else { vec![path.clone()] };
        Self::of_shards(path, shards, rename)
    }

    /// A lone file of safetensors, or of PyTorch's.
    pub fn open_file(path: &Path) -> Result<Self> {
        File::open(path).map_err(vlm_data::Error::reading(path))?;
        Self::of_shards(path.into(), vec![path.into()], str::to_owned)
    }

    fn of_shards(path: PathBuf, shards: Vec<PathBuf>, rename: fn(&str) -> String) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for shard in shards {
            let shard = Arc::<Path>::from(shard);
            let list = if has_extension(&shard, "safetensors") { list_safetensors } else { list_pickle };
            for (name, stored) in list(&shard)? {
                if tensors.insert(rename(&name), stored).is_some() {
                    return Err(damaged(&shard, format!("`{name}` is stored twice")));
                }
            }
        }
        Ok(Self { path, tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

fn shards(index: &Path, files: &ModelFiles) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    let names: BTreeSet<String> = read_json::<Index>(index)?.weight_map.into_values().collect();
    if let Some(name) = names.iter().find(|name| !is_plain_path(name)) {
        return Err(Error::content(
            index,
            format!("the shard {name:?} is not a plain file name; keep shards beside their index"),
        ));
    }
    names.iter().map(|name| files.get(name)).collect()
}

/// Early checkpoints use TensorFlow's words for a norm's parameters.
fn modern_name(name: &str) -> String {
    match name.rsplit_once('.') {
        Some((layer, "gamma")) => format!("{layer}.weight"),
        Some((layer, "beta")) => format!("{layer}.bias"),
        _ => name.into(),
    }
}

pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::content(path, format!("is damaged or incomplete ({cause}); delete it, and download or copy it again"))
}

fn list_safetensors(path: &Arc<Path>) -> Result<Vec<(String, Stored)>> {
    use safetensors::Dtype;

    let file = Arc::new(File::open(path).map_err(vlm_data::Error::reading(path))?);
    let whole = map(&file, &MmapOptions::new()).map_err(vlm_data::Error::reading(path))?;
    let (header_length, header) = SafeTensors::read_metadata(&whole).map_err(|cause| damaged(path, cause))?;
    let (key, current) = FORMAT;
    if let Some(version) =
        header.metadata().as_ref().and_then(|metadata| metadata.get(key)).filter(|&version| version != current)
    {
        return Err(vlm_data::Error::later_format(path, version).into());
    }
    let data_start = size_of::<u64>() + header_length;
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let float = match info.dtype {
            Dtype::F16 => Some(Float::F16),
            Dtype::BF16 => Some(Float::Bf16),
            Dtype::F32 => Some(Float::F32),
            Dtype::F64 => Some(Float::F64),
            _ => None,
        };
        let (start, end) = info.data_offsets;
        let location = Location::Range { file: file.clone(), offset: (data_start + start) as u64, length: end - start };
        (name, Stored { path: path.clone(), shape: info.shape.clone(), float, location })
    });
    Ok(tensors.collect())
}

/// The reader interprets tensors only, and runs none of a pickle's code.
fn list_pickle(path: &Arc<Path>) -> Result<Vec<(String, Stored)>> {
    use pytorch_reader::DType;

    let reader = PytorchReader::new(path).map_err(|cause| damaged(path, cause))?;
    let tensors = reader.into_tensors().into_iter().map(|(name, tensor)| {
        let float = match tensor.dtype() {
            DType::F16 => Some(Float::F16),
            DType::BF16 => Some(Float::Bf16),
            DType::F32 => Some(Float::F32),
            DType::F64 => Some(Float::F64),
            _ => None,
        };
        (name, Stored { path: path.clone(), shape: tensor.shape().to_vec(), float, location: Location::Pickle(tensor) })
    });
    Ok(tensors.collect())
}
