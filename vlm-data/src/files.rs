//! The one place where text files are decoded and files are replaced.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Reads UTF-8 text, or UTF-16 text that has a byte-order mark.
///
/// # Errors
///
/// If the file cannot be read, or is in another encoding.
pub fn read_text(path: &Path) -> Result<String> {
    decode_text(path, &std::fs::read(path).map_err(Error::reading(path))?)
}

pub(crate) fn decode_text(path: &Path, bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 without its mark passes for UTF-8 that is full of NULs.
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text.into_owned()),
        Some(at) => {
            let line = text[..at].matches('\n').count() + 1;
            Err(Error::content(path, format!("line {line} is not UTF-8 text; save the file as UTF-8")))
        }
    }
}

/// Reads the lines of a text file that are not blank.
///
/// # Errors
///
/// As [`read_text`].
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    Ok(numbered_lines(&read_text(path)?).map(|(_, line)| line.to_owned()).collect())
}

/// The lines that are not blank, numbered from 1. They may end in LF, CRLF or CR.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r'))).filter(|(_, line)| !line.trim().is_empty())
}

/// Reads a JSON file.
///
/// # Errors
///
/// As [`read_text`], and if the JSON is malformed or is not a `T`.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse_json(path, &read_text(path)?)
}

pub(crate) fn parse_json<'a, T: serde::Deserialize<'a>>(path: &Path, text: &'a str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|cause| Error::content(path, format!("{cause}; correct the file, or get a fresh copy")))
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Checks that a file can be written as `path`, before the work that would be lost if it cannot.
///
/// # Errors
///
/// If `path` is something other than a file, or its folder is missing or not writable.
pub fn check_writable(path: &Path) -> Result<()> {
    if path.to_string_lossy().ends_with(std::path::is_separator) || path.exists() && !path.is_file() {
        return Err(Error::content(path, "is not a regular file; name a file"));
    }
    tempfile::tempfile_in(folder_of(path)).map(drop).map_err(Error::writing(path))
}

/// As [`check_writable`], for a file of a kind that has one of `extensions`. A slip of the hand then cannot replace one of another kind.
///
/// # Errors
///
/// Also if `path` exists, and has none of them.
pub fn check_replaceable(path: &Path, extensions: &[&str]) -> Result<()> {
    check_writable(path)?;
    if path.exists() && !path.extension().is_some_and(|own| extensions.iter().any(|it| own.eq_ignore_ascii_case(it))) {
        let kind = extensions.first().unwrap_or(&"");
        return Err(Error::content(
            path,
            format!("exists and its name does not end in .{kind}, so it is kept; choose another name"),
        ));
    }
    Ok(())
}

/// Writes a file whole or not at all.
///
/// # Errors
///
/// If `write` or the system fails. An earlier file at `path` is then unchanged.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    Staged::new(path, write)?.commit()
}

/// A finished file that has not yet taken its name.
pub(crate) struct Staged {
    path: PathBuf,
    file: NamedTempFile,
}

impl Staged {
    pub(crate) fn new(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Self> {
        let stage = || {
            // A link is written through, and not replaced.
            let path = path.canonicalize().unwrap_or_else(|_| path.into());
            // `File::create_new` gives the user's usual permissions, where a temporary file is private.
            let file = tempfile::Builder::new().make_in(folder_of(&path), |name| std::fs::File::create_new(name))?;
            if let Ok(earlier) = path.metadata() {
                file.as_file().set_permissions(earlier.permissions())?;
            }
            let mut writer = BufWriter::new(file.as_file());
            write(&mut writer)?;
            writer.into_inner()?.sync_all()?;
            Ok(Self { path, file })
        };
        stage().map_err(Error::writing(path))
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).map_err(|failure| Error::writing(&self.path)(failure.error))
    }
}
