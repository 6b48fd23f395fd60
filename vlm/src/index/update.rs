use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use vlm_data::Media;
use vlm_data::video::Video;

use super::origin::{self, Origin, to_json};
use super::plan::Plan;
use super::survey::{Found, Survey, as_given, whole_path};
use super::{Entry, Id, Index, Part};
use crate::moments::check_interval;
use crate::{Embedder, Error, ImageSource, Result};

/// About the most work that an interruption loses, unless one video takes longer.
const COMMIT_INTERVAL: Duration = Duration::from_millis(500);

/// What an update did, in files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// New ones.
    pub added: usize,
    /// Those whose content has changed.
    pub updated: usize,
    /// Those that were moved or renamed.
    pub renamed: usize,
    /// Those that are gone.
    pub removed: usize,
    /// Those that are as they were.
    pub unchanged: usize,
    /// Files and folders that could not be read.
    pub skipped: usize,
    /// How many of the added and updated ones were embedded. The others are copies of indexed ones.
    pub embedded: usize,
}

/// What an update tells as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// This many files are to be embedded.
    Planned(usize),
    /// One of them has been.
    Embedded(&'a Path),
    /// A file or a folder cannot be read.
    Skipped(vlm_data::Error),
}

impl Index {
    /// Brings the index up to date with the pictures and videos in `folders`; with none, in all that it has been given before.
    ///
    /// Only what is new or changed is embedded, and no model is loaded unless something is. The work is committed as it goes.
    /// Other folders' files are left alone, and so are those of a folder that is missing or cannot be read.
    ///
    /// # Errors
    ///
    /// If another update is running, a new folder does not exist, the model does not load or is not the index's, or the disk fails.
    pub fn update(
        &self,
        folders: impl IntoIterator<Item = impl AsRef<Path>>,
        report: impl FnMut(Event),
    ) -> Result<Summary> {
        check_interval(self.interval)?;
        let _lock = self.store.lock()?;
        let mut folders: Vec<PathBuf> = folders.into_iter().map(|folder| folder.as_ref().into()).collect();
        if folders.is_empty() {
            folders = self.store.folders()?.into_iter().map(|(path, _)| path.to_path()).collect();
        }
        if self.models.is_in_doubt(&self.store)? {
            self.image_model()?;
        }
        let mut survey = Survey::of(&folders, &self.store)?;
        let (plan, problems) = (Plan::of(&survey), std::mem::take(&mut survey.problems));
        let mut update = Update {
            index: self,
            survey: &survey,
            report,
            summary: Summary::default(),
            waiting: Vec::new(),
            committed: Instant::now(),
        };
        update.rearrange(&plan)?;
        (update.report)(Event::Planned(plan.to_embed.len()));
        problems.into_iter().for_each(|problem| update.skip(problem));
        let outcome = update.embed(&plan);
        // What was embedded before the model failed is still good.
        let committed = update.commit();
        outcome.and(committed)?;
        self.store.tidy();
        Ok(update.summary)
    }

    /// Removes a folder's files from the index, whether or not it still exists, and says how many there were.
    ///
    /// # Errors
    ///
    /// If the index has nothing from there, an update is running, or the disk fails.
    pub fn forget(&self, folder: impl AsRef<Path>) -> Result<usize> {
        let (_lock, given) = (self.store.lock()?, as_given(folder.as_ref()));
        // A link may now stand where the folder was.
        let is_listed = self.store.folders()?.iter().any(|(listed, _)| listed.to_path() == given);
        let folder = if is_listed { given } else { whole_path(&given) };
        let within = |listed: Vec<(Id, String)>| {
            listed.into_iter().map(|(id, _)| id).filter(|id| id.to_path().starts_with(&folder)).collect::<Vec<_>>()
        };
        let (files, folders) = (within(self.store.origins()?), within(self.store.folders()?));
        if files.is_empty() && folders.is_empty() {
            return Err(vlm_data::Error::content(&folder, "has nothing in the index; check the path").into());
        }
        self.store.write(|transaction| {
            folders.iter().try_for_each(|folder| transaction.set_folder(folder, None))?;
            files.iter().try_for_each(|file| transaction.delete(file).map(drop))
        })?;
        self.store.tidy();
        Ok(files.len())
    }
}

type Embedded = (Vec<Part>, Origin);

struct Update<'a, R> {
    index: &'a Index,
    survey: &'a Survey,
    report: R,
    summary: Summary,
    /// What is not yet committed: each file's new entry, or nothing for one that can no longer be decoded.
    waiting: Vec<(Id, Option<Embedded>)>,
    committed: Instant,
}

impl<R: FnMut(Event)> Update<'_, R> {
    /// All that takes no model.
    fn rearrange(&mut self, plan: &Plan) -> Result<()> {
        let id = |path: &PathBuf| Id::from(path.as_path());
        self.index.store.write(|transaction| {
            self.index.models.record(transaction, &self.index.store)?;
            transaction.rename(&plan.renames.iter().map(|(from, to, _)| (id(from), id(to))).collect::<Vec<_>>())?;
            plan.copies.iter().try_for_each(|(from, to, _)| transaction.copy(&id(from), &id(to)))?;
            let arrivals = plan.renames.iter().chain(&plan.copies).map(|(_, to, origin)| (to, origin));
            for (path, origin) in arrivals.chain(plan.touched.iter().map(|(path, origin)| (path, origin))) {
                transaction.set_origin(&id(path), &to_json(origin))?;
            }
            plan.removals.iter().try_for_each(|path| transaction.delete(&id(path)).map(drop))?;
            for (root, place) in self.survey.folders() {
                transaction.set_folder(&id(root), place.map(to_json).as_deref())?;
            }
            Ok::<_, Error>(())
        })?;
        plan.copies.iter().for_each(|(_, to, _)| self.count_arrival(to));
        let summary = &mut self.summary;
        (summary.renamed, summary.removed, summary.unchanged) =
            (plan.renames.len(), plan.removals.len(), plan.unchanged + plan.touched.len());
        Ok(())
    }

    fn embed(&mut self, plan: &Plan) -> Result<()> {
        // Files that never decode come up in every update, and are no reason to load a model.
        let mut files = &plan.to_embed[..];
        while let Some(Err(problem)) = files.first().map(|file| probe(&file.media)) {
            self.take(&files[0], Err(problem.into()))?;
            files = &files[1..];
        }
        if files.is_empty() {
            return Ok(());
        }
        let (model, (pictures, videos)): (_, (Vec<_>, Vec<_>)) =
            (self.index.image_model()?, files.iter().partition(|file| matches!(file.media, Media::Picture(_))));
        let pictures = pictures.into_iter().map(|file| match origin::hash(file.media.path()) {
            Ok(content) => ((file, content), Ok((ImageSource::from(file.media.path()), None))),
            Err(problem) => ((file, String::new()), Err(problem.into())),
        });
        for ((file, content), vector) in model.embed_views(pictures) {
            self.take(file, vector.map(|vector| (vec![vector.into()], content)))?;
        }
        for file in videos {
            self.commit()?;
            self.take(file, embed_video(&model, file.media.path(), self.index.interval))?;
        }
        Ok(())
    }

    fn take(&mut self, Found { media, stamp, place }: &Found, outcome: Result<(Vec<Part>, String)>) -> Result<()> {
        let path = media.path();
        match outcome {
            Ok((parts, content)) => {
                self.waiting.push((path.into(), Some((parts, Origin { stamp: *stamp, place: *place, content }))));
                self.summary.embedded += 1;
                self.count_arrival(path);
                (self.report)(Event::Embedded(path));
            }
            Err(Error::Data(problem)) => {
                // Its bytes have changed, so the old vectors are another picture's. A file that cannot be opened may not have.
                if self.survey.stored.contains_key(path) && File::open(path).is_ok() {
                    self.waiting.push((path.into(), None));
                }
                self.skip(problem);
            }
            Err(error) => return Err(error),
        }
        if self.committed.elapsed() > COMMIT_INTERVAL { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        self.committed = Instant::now();
        self.index.store.write(|transaction| {
            self.index.models.record(transaction, &self.index.store)?;
            for (id, file) in self.waiting.drain(..) {
                let Some((parts, origin)) = file else {
                    transaction.delete(&id)?;
                    continue;
                };
                transaction.upsert(&Entry { id: id.clone(), metadata: Value::Null, parts })?;
                transaction.set_origin(&id, &to_json(&origin))?;
            }
            Ok(())
        })
    }

    fn count_arrival(&mut self, path: &Path) {
        *if self.survey.stored.contains_key(path) { &mut self.summary.updated } else { &mut self.summary.added } += 1;
    }

    fn skip(&mut self, problem: vlm_data::Error) {
        self.summary.skipped += 1;
        (self.report)(Event::Skipped(problem));
    }
}

fn probe(media: &Media) -> vlm_data::Result<()> {
    match media {
        Media::Picture(path) => ImageSource::from(path).thumbnail(1).map(drop),
        Media::Video(path) => Video::open(path).map(drop),
    }
}

fn embed_video(model: &Embedder, path: &Path, interval: f64) -> Result<(Vec<Part>, String)> {
    let (content, video) = (origin::hash(path)?, model.embed_video(path, interval)?);
    Ok((
        video
            .moments
            .into_iter()
            .map(|moment| Part { vector: moment.vector.into(), time: Some(moment.time) })
            .collect(),
        content,
    ))
}
