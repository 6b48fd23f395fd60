use std::fmt;
use std::path::{Path, PathBuf};

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};

/// What names an item: a text of the caller's, or a file's path, which need not be UTF-8.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(Vec<u8>);

impl Id {
    /// The path that it was made from.
    pub fn to_path(&self) -> PathBuf {
        cfg_select! {
            unix => { <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&self.0).into() }
            _ => { String::from_utf8_lossy(&self.0).into_owned().into() }
        }
    }
}

/// Bytes that are not UTF-8 are written as `\xNN`, so that different names stay different.
impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| write!(f, "{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Id {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&Path> for Id {
    fn from(path: &Path) -> Self {
        Self(path.as_os_str().as_encoded_bytes().into())
    }
}

impl ToSql for Id {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(place)
    }
}

impl FromSql for Id {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        Vec::column_result(value).map(Self)
    }
}
