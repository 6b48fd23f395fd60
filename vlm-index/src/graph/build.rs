use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicI64, Ordering};

use rayon::prelude::*;
use rusqlite::{Connection, params};

use super::{FILE_PREFIX, Quantizer, Record, empty_index, hash};
use crate::item::{decode, encode};
use crate::{Error, Result, Store};

/// Below about this many vectors, an exact search takes less time than embedding its query.
const DEFAULT_THRESHOLD: usize = 200_000;
/// Newer vectors are searched exactly, until they are the threshold over this.
const TAIL_DIVISOR: usize = 10;
const SAMPLE: i64 = 2048;
const VECTORS_PER_READ: i64 = 8192;

/// When and how a store makes its graph.
#[derive(Debug)]
pub(crate) struct Builder {
    pub threshold: usize,
    /// Zero is one for each core.
    pub threads: usize,
    /// The count of changes before which not to try, so that a full disk does not slow every write.
    resting_until: AtomicI64,
}

impl Default for Builder {
    fn default() -> Self {
        Self { threshold: DEFAULT_THRESHOLD, threads: 0, resting_until: AtomicI64::new(0) }
    }
}

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

struct State {
    width: usize,
    /// The last id given, and so the number of vectors ever added.
    newest: i64,
    removals: i64,
    record: Option<Record>,
}

impl State {
    fn read(database: &mut Connection) -> rusqlite::Result<Self> {
        let database = database.transaction()?;
        let query = "SELECT ifnull(width, 0), ifnull((SELECT seq FROM sqlite_sequence), 0), removals FROM state";
        let (width, newest, removals): (u32, _, _) =
            database.prepare_cached(query)?.query_one([], |row| row.try_into())?;
        Ok(Self { width: width as usize, newest, removals, record: Record::read(&database, width as usize)? })
    }

    fn count(&self) -> usize {
        (self.newest - self.removals) as usize
    }

    /// The graph, unless so many of its vectors are gone that walks would waste their time on those.
    fn sound_record(&self) -> Option<&Record> {
        self.record.as_ref().filter(|record| (self.removals - record.removals) as usize <= self.count() / 4)
    }
}

impl Store {
    /// Makes, extends or drops the graph, if that is due and nobody else is at it.
    pub(crate) fn update_graph(&self) -> Result<()> {
        let (Builder { threshold, resting_until, .. }, state) = (&self.builder, self.read(State::read)?);
        let (tail, changes) = ((threshold / TAIL_DIVISOR) as i64, state.newest + state.removals);
        let is_due = match state.sound_record() {
            Some(record) => state.newest - record.last > tail || !record.path(&self.folder).exists(),
            None => state.record.is_some() || state.count() >= (*threshold).max(1),
        };
        if !is_due || changes < resting_until.load(Ordering::Relaxed) {
            return Ok(());
        }
        let _lock = self.lock_file("graph.lock")?;
        // Searches keep their own threads meanwhile.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.builder.threads).build();
        let outcome = pool.map_err(|cause| self.error(cause.to_string()))?.install(|| self.replace_graph());
        outcome.inspect_err(|_| resting_until.store(changes + tail, Ordering::Relaxed))
    }

    fn replace_graph(&self) -> Result<()> {
        let state = self.read(State::read)?;
        let is_wanted = state.sound_record().is_some() || state.count() >= self.builder.threshold.max(1);
        let record = is_wanted.then(|| self.write_graph(&state)).transpose()?;
        self.commit(|transaction| {
            transaction.execute("DELETE FROM graph", [])?;
            record.iter().try_for_each(|Record { hash, last, removals, quantizer }| {
                let values = params![hash, last, removals, quantizer.scale, encode(&quantizer.centre)];
                transaction.execute("INSERT INTO graph VALUES (?, ?, ?, ?, ?)", values).map(drop)
            })
        })?;
        let kept = record.map(|record| record.path(&self.folder));
        for file in self.folder.read_dir().map_err(Error::of_system(&self.folder))?.flatten() {
            if file.file_name().to_string_lossy().starts_with(FILE_PREFIX) && Some(file.path()) != kept {
                fs::remove_file(file.path()).ok();
            }
        }
        Ok(())
    }

    fn write_graph(&self, state: &State) -> Result<Record> {
        let index = empty_index(state.width).map_err(|cause| self.error(cause))?;
        let resumes = |record: &&Record| record.map(&self.folder).is_some_and(|it| index.load_from_buffer(&it).is_ok());
        let mut record = match state.sound_record().filter(resumes) {
            Some(record) => record.clone(),
            None => Record { hash: String::new(), last: 0, removals: state.removals, quantizer: self.fit(state)? },
        };
        let room = index.size() + state.count().min((state.newest - record.last) as usize);
        let failed = |cause: &dyn ToString| self.error(cause.to_string());
        index.reserve_capacity_and_threads(room, rayon::current_num_threads()).map_err(|cause| failed(&cause))?;
        while record.last < state.newest {
            let end = state.newest.min(record.last + VECTORS_PER_READ);
            let add = |(id, vector): &(i64, Vec<f32>)| index.add(*id as u64, &record.quantizer.encode(vector));
            let vectors = self.vectors(record.last, end, VECTORS_PER_READ, state.width)?;
            vectors.par_iter().try_for_each(add).map_err(|cause| failed(&cause))?;
            record.last = end;
        }

        let mut bytes = vec![0; index.serialized_length()];
        index.save_to_buffer(&mut bytes).map_err(|cause| failed(&cause))?;
        record.hash = hash(&bytes);
        let partial = self.folder.join(format!("{FILE_PREFIX}partial"));
        let written = File::create(&partial).and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_all()));
        written.and_then(|()| fs::rename(&partial, record.path(&self.folder))).map(|()| record).map_err(|cause| {
            fs::remove_file(&partial).ok();
            Error::of_system(&self.folder)(cause)
        })
    }

    fn fit(&self, state: &State) -> Result<Quantizer> {
        let spread = (0..SAMPLE).map(|part| self.vectors(part * state.newest / SAMPLE, state.newest, 1, state.width));
        let sample: Vec<_> = spread.collect::<Result<Vec<_>>>()?.into_iter().flatten().map(|(_, it)| it).collect();
        Ok(Quantizer::fit(&sample, state.width))
    }

    /// The first `most` vectors whose ids are above `after` and at most `end`.
    fn vectors(&self, after: i64, end: i64, most: i64, width: usize) -> Result<Vec<(i64, Vec<f32>)>> {
        self.read(|database| {
            let query = "SELECT id, vector FROM vectors WHERE id > ? AND id <= ? ORDER BY id LIMIT ?";
            let row = |row: &rusqlite::Row| Ok((row.get(0)?, decode(row, 1, width)?.collect()));
            database.prepare_cached(query)?.query_map([after, end, most], row)?.collect()
        })
    }
}
