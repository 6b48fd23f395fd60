use rusqlite::Row;
use rusqlite::types::{FromSqlError, Type};
use serde_json::Value;

use crate::Id;

/// What is stored about an item, besides its vectors.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// Its name.
    pub id: Id,
    /// The caller's own, for filters and results.
    pub metadata: Value,
}

impl Item {
    /// From the columns `key` and `metadata`, which come first.
    pub(crate) fn of_row(row: &Row) -> rusqlite::Result<Self> {
        let metadata = serde_json::from_str(row.get_ref(1)?.as_str()?).map_err(FromSqlError::other)?;
        Ok(Self { id: row.get(0)?, metadata })
    }
}

/// An item to store.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// Its name. It replaces any item of the same one.
    pub id: Id,
    /// The caller's own, for filters and results.
    pub metadata: Value,
    /// Its pictures or frames. With none, it is never found.
    pub parts: Vec<Part>,
}

/// One picture or frame of an item.
#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    /// Its vector. Scores are inner products, and so cosines if vectors have length 1.
    pub vector: Vec<f32>,
    /// A frame's moment, in seconds from its video's start.
    pub time: Option<f64>,
}

impl<V: Into<Vec<f32>>> From<V> for Part {
    fn from(vector: V) -> Self {
        Self { vector: vector.into(), time: None }
    }
}

pub(crate) fn encode(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// The values in a column of `row`, which must be `width` of them.
pub(crate) fn decode<'a>(
    row: &'a Row,
    column: usize,
    width: usize,
) -> rusqlite::Result<impl Iterator<Item = f32> + 'a> {
    match row.get_ref(column)?.as_blob()?.as_chunks() {
        (values, []) if values.len() == width => Ok(values.iter().copied().map(f32::from_le_bytes)),
        _ => Err(rusqlite::Error::InvalidColumnType(column, "vector".into(), Type::Blob)),
    }
}
