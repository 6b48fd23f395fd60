use std::path::Path;

use rusqlite::{Connection, Params, params};

use crate::item::encode;
use crate::store::APPLICATION;
use crate::{Entry, Error, FORMAT, Id, Result};

/// Changes that are made together; see [`Store::write`](crate::Store::write).
///
/// # Errors
///
/// Each call fails if the disk does.
#[derive(Debug)]
pub struct Transaction<'a> {
    pub(crate) database: &'a Connection,
    pub(crate) folder: &'a Path,
}

impl Transaction<'_> {
    /// Adds an item, in place of any that has its id.
    ///
    /// # Errors
    ///
    /// If a vector is empty, is not finite, or has another width than the index's others.
    pub fn upsert(&self, Entry { id, metadata, parts }: &Entry) -> Result<()> {
        self.delete(id)?;
        self.execute("INSERT INTO items (key, metadata) VALUES (?, ?)", params![id, metadata.to_string()])?;
        let item = self.database.last_insert_rowid();
        let Some(first) = parts.first() else { return Ok(()) };
        self.execute("UPDATE state SET width = ? WHERE width IS NULL", [first.vector.len() as i64])?;
        let width = self.value::<u32>("SELECT width FROM state")? as usize;
        for (number, part) in (0i64..).zip(parts) {
            if part.vector.len() != width || width == 0 || !part.vector.iter().all(|value| value.is_finite()) {
                let problem = format!(
                    "{id:?} has a vector that is not {} finite values; embed it with the index's model",
                    width.max(1)
                );
                return Err(Error::in_store(self.folder, problem));
            }
            let insert = "INSERT INTO vectors (item, part, time, vector) VALUES (?, ?, ?, ?)";
            self.execute(insert, params![item, number, part.time, encode(&part.vector)])?;
        }
        Ok(())
    }

    /// Removes an item, and says whether there was one.
    pub fn delete(&self, id: &Id) -> Result<bool> {
        self.execute("DELETE FROM items WHERE key = ?", [id]).map(|rows| rows > 0)
    }

    /// Gives items new ids, as `(from, to)`, in place of any other items that have those. They may swap.
    pub fn rename(&self, moves: &[(Id, Id)]) -> Result<()> {
        // No path begins with a NUL.
        let parked = |number: usize| Id::from(format!("\0{number}"));
        let rename = |from: &Id, to: &Id| self.execute("UPDATE items SET key = ? WHERE key = ?", [to, from]).map(drop);
        moves.iter().enumerate().try_for_each(|(number, (from, _))| rename(from, &parked(number)))?;
        moves
            .iter()
            .enumerate()
            .try_for_each(|(number, (_, to))| self.delete(to).and_then(|_| rename(&parked(number), to)))
    }

    /// Adds an item with another's vectors and metadata, in place of any that has its id.
    pub fn copy(&self, from: &Id, to: &Id) -> Result<()> {
        if from == to {
            return Ok(());
        }
        self.delete(to)?;
        self.execute("INSERT INTO items (key, metadata) SELECT ?, metadata FROM items WHERE key = ?", [to, from])?;
        let vectors = "INSERT INTO vectors (item, part, time, vector)
            SELECT ?, part, time, vector FROM vectors WHERE item = (SELECT id FROM items WHERE key = ?) ORDER BY part";
        self.execute(vectors, params![self.database.last_insert_rowid(), from]).map(drop)
    }

    /// Notes the state of the file that an item came from, in the caller's own words.
    pub fn set_origin(&self, id: &Id, origin: &str) -> Result<()> {
        self.execute("UPDATE items SET origin = ? WHERE key = ?", params![origin, id]).map(drop)
    }

    /// Notes a folder whose files are items, with what tells it from another in its place; or with `None`, forgets it.
    pub fn set_folder(&self, path: &Id, origin: Option<&str>) -> Result<()> {
        match origin {
            Some(origin) => self.execute("INSERT OR REPLACE INTO folders VALUES (?, ?)", params![path, origin]),
            None => self.execute("DELETE FROM folders WHERE path = ?", [path]),
        }
        .map(drop)
    }

    /// What [`set_model`](Self::set_model) stored.
    pub fn model(&self) -> Result<Option<String>> {
        self.value("SELECT model FROM state")
    }

    /// Notes what the vectors come from, in the caller's own words.
    pub fn set_model(&self, model: &str) -> Result<()> {
        self.execute("UPDATE state SET model = ?", [model]).map(drop)
    }

    pub(crate) fn make_tables(&self) -> Result<()> {
        // Another process may have come first.
        if self.value::<i32>("PRAGMA user_version")? != 0 {
            return Ok(());
        }
        let header = format!("PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT};");
        self.database.execute_batch(&(header + include_str!("schema.sql"))).map_err(Error::of_sqlite(self.folder))
    }

    pub(crate) fn execute(&self, statement: &str, values: impl Params) -> Result<usize> {
        self.database
            .prepare_cached(statement)
            .and_then(|mut it| it.execute(values))
            .map_err(Error::of_sqlite(self.folder))
    }

    fn value<T: rusqlite::types::FromSql>(&self, query: &str) -> Result<T> {
        let value = self.database.prepare_cached(query).and_then(|mut it| it.query_one([], |row| row.get(0)));
        value.map_err(Error::of_sqlite(self.folder))
    }
}
