use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, TransactionBehavior};

use crate::graph::Builder;
use crate::resident::Resident;
use crate::{Error, Id, Item, Result, Transaction};

/// The version of the stored format that this release writes.
pub const FORMAT: i32 = 1;
/// "vlmi", in the database's header.
pub(crate) const APPLICATION: i32 = 0x766c_6d69;
const DATABASE: &str = "index.sqlite";
/// How long a transaction waits for another process's.
const PATIENCE: Duration = Duration::from_secs(30);

/// An index in a folder of its own. Share it between threads by reference.
#[derive(Debug)]
pub struct Store {
    pub(crate) folder: PathBuf,
    /// Those that no call is using.
    connections: Mutex<Vec<Connection>>,
    /// This process's writers queue here, and not in SQLite, which would have them poll.
    writing: Mutex<()>,
    pub(crate) resident: Mutex<Resident>,
    pub(crate) builder: Builder,
}

/// Keeps other holders out until it is dropped, or its process ends.
#[derive(Debug)]
pub struct WriterLock(File);

/// Closing would not do: a program that another thread is just starting holds the file too.
impl Drop for WriterLock {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

impl Store {
    /// Opens an index.
    ///
    /// # Errors
    ///
    /// If there is none in `folder`, or it is damaged or of a later format.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let store = Self::at(folder.as_ref())?;
        let is_absent = store.folder.is_file() || store.folder.join(DATABASE).try_exists().is_ok_and(|exists| !exists);
        if !is_absent && store.is_made()? { Ok(store) } else { Err(Error::Absent(folder.as_ref().into())) }
    }

    /// Opens an index, or makes one if `folder` is absent or empty.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open), and if `folder` holds something else or cannot be written.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self> {
        let (store, folder) = (Self::at(folder.as_ref())?, folder.as_ref());
        let is_taken = folder.is_file() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        if is_taken && !folder.join(DATABASE).exists() {
            return Err(Error::in_store(folder, "exists and is not an index, so it is kept; name a new folder"));
        }
        if !folder.join(DATABASE).exists() {
            fs::create_dir_all(folder).map_err(Error::of_system(folder))?;
            File::options().append(true).create(true).open(folder.join(DATABASE)).map_err(Error::of_system(folder))?;
        }
        if !store.is_made()? {
            // Pages that hold several vectors each are read sooner.
            store.read(|database| database.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL"))?;
            store.commit(|transaction| transaction.make_tables())?;
        }
        Ok(store)
    }

    fn at(folder: &Path) -> Result<Self> {
        // Connections are opened later too, perhaps after the working folder has changed.
        let folder = std::path::absolute(folder).map_err(|_| Error::Absent(folder.into()))?;
        let (connections, writing, resident, builder) = Default::default();
        Ok(Self { folder, connections, writing, resident, builder })
    }

    /// From how many vectors on its writes keep a graph for approximate search. The default is 200,000.
    #[must_use]
    pub fn with_graph_from(mut self, vectors: usize) -> Self {
        self.builder.threshold = vectors;
        self
    }

    /// The threads that build that graph. The default, 0, is one for each core.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.builder.threads = threads;
        self
    }

    /// False for a database that is still blank.
    fn is_made(&self) -> Result<bool> {
        let query = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
        match self.read(|database| database.query_one(query, [], |row| row.try_into()))? {
            (0, 0, 0) => Ok(false),
            (APPLICATION, FORMAT, _) => Ok(true),
            (APPLICATION, later, _) => {
                Err(self.error(format!("was saved in format {later}, by a later version of vlm; upgrade to read it")))
            }
            _ => Err(self.error("holds another program's database, which is kept; name another folder")),
        }
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Claims it for a change that takes many transactions. Searches, and single transactions, go on.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`] at once, if it is claimed already.
    pub fn lock(&self) -> Result<WriterLock> {
        self.lock_file("writer.lock")
    }

    pub(crate) fn lock_file(&self, name: &str) -> Result<WriterLock> {
        let file = File::create(self.folder.join(name)).map_err(Error::of_system(&self.folder))?;
        match file.try_lock() {
            Ok(()) => Ok(WriterLock(file)),
            Err(TryLockError::WouldBlock) => Err(Error::Busy(self.folder.clone())),
            Err(TryLockError::Error(cause)) => Err(Error::of_system(&self.folder)(cause)),
        }
    }

    /// Makes all the changes that `change` asks for, or none. They are on the disk when it returns.
    ///
    /// In a large index, a call now and then goes on to extend the [graph](Self::with_graph_from). Other calls do not wait for that.
    ///
    /// # Errors
    ///
    /// If `change` fails, the disk does, or another process's transaction lasts over 30 seconds.
    pub fn write<T, E: From<Error>>(&self, change: impl FnOnce(&Transaction) -> Result<T, E>) -> Result<T, E> {
        let outcome = self.commit(change)?;
        // The change stands whatever comes of this, and searches are exact where the graph lags.
        self.update_graph().ok();
        Ok(outcome)
    }

    pub(crate) fn commit<T, E: From<Error>>(&self, change: impl FnOnce(&Transaction) -> Result<T, E>) -> Result<T, E> {
        let _turn = locked(&self.writing);
        self.read(|database| {
            let inner = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = change(&Transaction { database: &inner, folder: &self.folder });
            if outcome.is_ok() {
                inner.commit()?;
            }
            Ok(outcome)
        })?
    }

    /// Moves the log's pages into the database, and empties it. Nothing depends on this but the room that the log takes.
    pub fn tidy(&self) {
        let empty_log = |database: &mut Connection| {
            database.busy_timeout(Duration::ZERO)?;
            database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
            database.busy_timeout(PATIENCE)
        };
        self.read(empty_log).ok();
    }

    /// What [`Transaction::set_model`] stored.
    ///
    /// # Errors
    ///
    /// If the index cannot be read; and so for the calls below.
    pub fn model(&self) -> Result<Option<String>> {
        self.read(|database| Ok(Transaction { database, folder: &self.folder }.model()))?
    }

    /// How many items it has.
    pub fn count(&self) -> Result<usize> {
        self.read(|database| database.query_one("SELECT count(*) FROM items", [], |row| row.get::<_, u32>(0)))
            .map(|count| count as usize)
    }

    /// Whether it has no item.
    pub fn is_empty(&self) -> Result<bool> {
        self.read(|database| database.query_one("SELECT NOT EXISTS (SELECT 1 FROM items)", [], |row| row.get(0)))
    }

    /// The item of this id, if it has one.
    pub fn get(&self, id: &Id) -> Result<Option<Item>> {
        self.read(|database| {
            database.query_one("SELECT key, metadata FROM items WHERE key = ?", [id], Item::of_row).optional()
        })
    }

    /// The items that have an [origin](Transaction::set_origin), with it.
    pub fn origins(&self) -> Result<Vec<(Id, String)>> {
        self.pairs("SELECT key, origin FROM items WHERE origin IS NOT NULL")
    }

    /// What [`Transaction::set_folder`] stored, in order of path.
    pub fn folders(&self) -> Result<Vec<(Id, String)>> {
        self.pairs("SELECT path, origin FROM folders ORDER BY path")
    }

    fn pairs(&self, query: &str) -> Result<Vec<(Id, String)>> {
        self.read(|database| database.prepare(query)?.query_map([], |row: &Row| row.try_into())?.collect())
    }

    pub(crate) fn error(&self, problem: impl Into<String>) -> Error {
        Error::in_store(&self.folder, problem)
    }

    /// Lends a connection that no other call is using.
    pub(crate) fn read<T>(&self, call: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let idle = locked(&self.connections).pop();
        let mut database = idle.map_or_else(|| self.connect(), Ok).map_err(Error::of_sqlite(&self.folder))?;
        let outcome = call(&mut database).map_err(Error::of_sqlite(&self.folder))?;
        locked(&self.connections).push(database);
        Ok(outcome)
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Connection::open_with_flags(self.folder.join(DATABASE), flags)?;
        database.busy_timeout(PATIENCE)?;
        // The log's files then stay, so that a reader need not create them on a disk that is full or read-only.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        database.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA trusted_schema = OFF")?;
        Ok(database)
    }
}

/// A panic in a caller's filter or change leaves what these guard whole.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
