use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use burn::module::Module;
use burn::tensor::{Device, Tensor, TensorData};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::{Layout, Result, Text, Tokens, Training, Visibility, indices, parameters};

/// What frozen parts have given for each input, so that they run once on it. It is kept in a file that has no name, and goes with it.
#[derive(Debug)]
pub struct FrozenOutputs {
    /// Each parameter's path, and whether it is trained.
    paths: Vec<(String, bool)>,
    most_bytes: u64,
    kept: Mutex<Kept>,
}

#[derive(Debug)]
struct Kept {
    file: File,
    end: u64,
    /// Each output's offset, `[length, width]` and layout, by a hash of its input.
    places: HashMap<u128, (u64, [usize; 2], Layout)>,
}

/// One input's tokens.
#[derive(Clone)]
struct Row {
    values: Vec<f32>,
    dims: [usize; 2],
    layout: Layout,
}

impl FrozenOutputs {
    /// For the parts of `model` that are frozen now. Once `most_bytes` or the disk is full, further inputs are encoded each time.
    ///
    /// # Errors
    ///
    /// If no file can be made in `folder`.
    pub fn new(model: &impl Module, folder: &Path, most_bytes: u64) -> io::Result<Self> {
        let paths = parameters(model, None).into_iter().map(|it| (it.path + ".", it.is_trainable)).collect();
        let kept = Kept { file: tempfile::tempfile_in(folder)?, end: 0, places: HashMap::new() };
        Ok(Self { paths, most_bytes, kept: kept.into() })
    }

    /// The part at `path` in the model, if a running [`Training`] keeps outputs and all of that part is frozen.
    pub fn of(path: &str) -> Option<FrozenPart> {
        let (outputs, path) = (Training::current().frozen?, format!("{path}."));
        let trained = outputs.paths.iter().filter(|(own, _)| own.starts_with(&path)).map(|(_, is_trained)| is_trained);
        (trained.max() == Some(&false)).then(|| FrozenPart { seed: xxh3_64(path.as_bytes()), outputs })
    }

    fn get(&self, key: u128) -> Option<Row> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let (offset, dims, layout) = kept.places.get(&key)?.clone();
        let mut values = vec![0.0; dims[0] * dims[1]];
        kept.file.seek(SeekFrom::Start(offset)).ok()?;
        kept.file.read_exact(bytemuck::cast_slice_mut(&mut values)).ok()?;
        Some(Row { values, dims, layout })
    }

    fn insert(&self, key: u128, row: &Row) {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let (offset, bytes) = (kept.end, bytemuck::cast_slice(&row.values));
        let end = offset + bytes.len() as u64;
        if end <= self.most_bytes
            && kept.file.seek(SeekFrom::Start(offset)).and_then(|_| kept.file.write_all(bytes)).is_ok()
        {
            kept.end = end;
            kept.places.insert(key, (offset, row.dims, row.layout.clone()));
        }
    }
}

/// One frozen part's share of the [`FrozenOutputs`].
#[derive(Debug)]
pub struct FrozenPart {
    outputs: Arc<FrozenOutputs>,
    seed: u64,
}

impl FrozenPart {
    /// What `encode` gives for `pixels`, which are one picture or clip to a row. It must pad nothing.
    ///
    /// # Errors
    ///
    /// If `encode` fails on those that are new.
    pub fn pictures<const D: usize>(
        &self,
        pixels: &Tensor<D>,
        encode: impl FnOnce(Tensor<D>) -> Result<Tokens>,
    ) -> Result<Tokens> {
        let (dims, data, device) = (pixels.dims(), pixels.to_data(), pixels.device());
        let seed = self.seed ^ xxh3_64(bytemuck::cast_slice(&dims[1..]));
        let keys = data.as_bytes().chunks(data.as_bytes().len() / dims[0]).map(|row| xxh3_128_with_seed(row, seed));
        let chosen = |rows: &[usize]| pixels.clone().select(0, indices(rows.iter().copied(), &device));
        let rows = self.rows(keys.collect(), |rows| encode(chosen(rows)), |_| usize::MAX)?;
        Tokens::new(stack(&rows, rows[0].dims[0], &device)).with_layout(rows[0].layout.clone())
    }

    /// What `encode` gives for `text`, with zeros at its padding.
    ///
    /// # Errors
    ///
    /// If `encode` fails on those that are new.
    pub fn texts(&self, text: &Text, device: &Device, encode: impl FnOnce(&Text) -> Result<Tokens>) -> Result<Tokens> {
        if *text.visibility() != Visibility::Full || text.has_segments() {
            return encode(text);
        }
        let [batch, length] = text.dims();
        let keys = (0..batch).map(|row| xxh3_128_with_seed(bytemuck::cast_slice(text.row(row)), self.seed));
        let chosen = |rows: &[usize]| Text::new(&rows.iter().map(|&row| text.row(row)).collect::<Vec<_>>());
        let rows = self.rows(keys.collect(), |rows| encode(&chosen(rows)?), |row| text.row(row).len())?;
        text.tokens(stack(&rows, length, device))
    }

    /// Each row's leading `length(row)` tokens. `encode` gets the numbers of those that are new.
    fn rows(
        &self,
        keys: Vec<u128>,
        encode: impl FnOnce(&[usize]) -> Result<Tokens>,
        length: impl Fn(usize) -> usize,
    ) -> Result<Vec<Row>> {
        let mut rows: Vec<_> = keys.iter().map(|&key| self.outputs.get(key)).collect();
        let is_new = |&row: &usize| rows[row].is_none() && !keys[..row].contains(&keys[row]);
        let new: Vec<usize> = (0..keys.len()).filter(is_new).collect();
        if !new.is_empty() {
            let tokens = Training::current().with_dropout_seed(None).run(|| encode(&new))?;
            let ([_, most, width], data) = (tokens.dims(), tokens.values().into_data().convert::<f32>());
            for (&first, values) in new.iter().zip(data.as_slice().expect("it is f32").chunks(most * width)) {
                let dims = [length(first).min(most), width];
                let row = Row { values: values[..dims[0] * width].into(), dims, layout: tokens.layout().clone() };
                self.outputs.insert(keys[first], &row);
                (first..keys.len()).filter(|&it| keys[it] == keys[first]).for_each(|it| rows[it] = Some(row.clone()));
            }
        }
        Ok(rows.into_iter().flatten().collect())
    }
}

/// Outside autodiff, and padded with zeros to `length`.
fn stack(rows: &[Row], length: usize, device: &Device) -> Tensor<3> {
    let (width, mut values) = (rows[0].dims[1], Vec::with_capacity(rows.len() * length * rows[0].dims[1]));
    for (number, row) in (1..).zip(rows) {
        values.extend(&row.values);
        values.resize(number * length * width, 0.0f32);
    }
    Tensor::<3>::from_data(TensorData::new(values, [rows.len(), length, width]), device).without_autodiff()
}
