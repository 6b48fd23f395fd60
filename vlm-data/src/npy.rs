use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use npyz::WriterBuilder;

use crate::files::{Staged, check_writable, folder_of};
use crate::{Error, Result};

/// Streams named vectors to `X.npy` (f32, `[rows, width]`) and `X.ids.json` (the rows' names).
///
/// Rows wait on disk, in files that have no name, so memory stays flat and an interrupted run
/// leaves earlier outputs as they were.
#[derive(Debug)]
pub struct NpyWriter {
    path: PathBuf,
    ids_path: PathBuf,
    width: usize,
    rows: usize,
    vectors: BufWriter<File>,
    ids: BufWriter<File>,
}

impl NpyWriter {
    /// Prepares to write rows of `width` to `path`.
    ///
    /// # Errors
    ///
    /// If the folder is missing or not writable, or `path` exists and is not a `.npy` file.
    pub fn create(path: impl AsRef<Path>, width: usize) -> Result<Self> {
        let path = path.as_ref();
        let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
        let ids_path = if is_npy { path.with_extension("ids.json") } else { path.with_added_extension("ids.json") };
        [path, &ids_path].into_iter().try_for_each(check_writable)?;
        if !is_npy && path.exists() {
            return Err(Error::content(
                path,
                "exists and is not a .npy file, so it is kept; choose a name that ends in .npy",
            ));
        }
        let spool = || tempfile::tempfile_in(folder_of(path)).map(BufWriter::new).map_err(Error::writing(path));
        Ok(Self { path: path.into(), ids_path, width, rows: 0, vectors: spool()?, ids: spool()? })
    }

    /// Adds a row.
    ///
    /// # Errors
    ///
    /// If the vector has another width, or the disk is full.
    pub fn push(&mut self, id: &str, vector: &[f32]) -> Result<()> {
        if vector.len() != self.width {
            return Err(Error::Input(format!("the vector for {id} has width {}, not {}", vector.len(), self.width)));
        }
        let separator = if self.rows == 0 { "" } else { "," };
        write!(self.ids, "{separator}\n {}", serde_json::Value::from(id))
            .and_then(|()| vector.iter().try_for_each(|value| self.vectors.write_all(&value.to_le_bytes())))
            .map_err(Error::writing(&self.path))?;
        self.rows += 1;
        Ok(())
    }

    /// The number of rows so far.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Where the rows' names go.
    pub fn ids_path(&self) -> &Path {
        &self.ids_path
    }

    /// Writes both files. Neither is replaced until both are complete.
    ///
    /// # Errors
    ///
    /// If the system refuses a write.
    pub fn finish(self) -> Result<()> {
        let vectors = Staged::new(&self.path, |out| {
            let shape = [self.rows as u64, self.width as u64];
            let mut npy = npyz::WriteOptions::<f32>::new().default_dtype().shape(&shape).writer(out).begin_nd()?;
            let (mut spool, mut value) = (read_back(self.vectors)?, [0; 4]);
            for _ in 0..self.rows * self.width {
                spool.read_exact(&mut value)?;
                npy.push(&f32::from_le_bytes(value))?;
            }
            npy.finish()
        })?;
        let ids = Staged::new(&self.ids_path, |out| {
            io::copy(&mut b"[".chain(read_back(self.ids)?).chain(&b"\n]\n"[..]), out).map(drop)
        })?;
        ids.commit()?;
        vectors.commit()
    }
}

fn read_back(spool: BufWriter<File>) -> io::Result<BufReader<File>> {
    let mut file = spool.into_inner()?;
    file.rewind()?;
    Ok(BufReader::new(file))
}
