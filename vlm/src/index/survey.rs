//! What is on the disk now, and which indexed files are known to be gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use vlm_data::{Media, find_media, is_reached};
use vlm_index::Store;

use super::origin::{Drives, Origin, Place, Stamp};
use crate::Result;

/// A file that was found.
#[derive(Debug, Clone)]
pub(super) struct Found {
    pub media: Media,
    pub stamp: Stamp,
    pub place: Place,
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    /// What the index has, from any folder.
    pub stored: BTreeMap<PathBuf, Origin>,
    pub found: BTreeMap<PathBuf, Found>,
    /// The folders that were searched; with no place, if they are to leave the list.
    roots: Vec<(PathBuf, Option<Place>)>,
    /// Those that were given before.
    known: HashMap<PathBuf, Place>,
    /// Indexed files that those no longer hold.
    pub gone: Vec<PathBuf>,
    /// What could not be looked into.
    pub problems: Vec<vlm_data::Error>,
    /// The folders among that, whose files are kept.
    unreadable: Vec<PathBuf>,
    drives: Drives,
}

impl Survey {
    pub fn of(roots: &[PathBuf], store: &Store) -> Result<Self> {
        let damaged = |cause| {
            vlm_index::Error::in_store(
                store.path(),
                format!("a file's record is damaged ({cause}); delete it, and index again"),
            )
        };
        let stored = store
            .origins()?
            .into_iter()
            .map(|(id, origin)| Ok((id.to_path(), serde_json::from_str(&origin).map_err(damaged)?)));
        let mut survey = Self { stored: stored.collect::<Result<_>>()?, ..Self::default() };
        survey.known = store
            .folders()?
            .into_iter()
            .map(|(id, place)| (id.to_path(), serde_json::from_str(&place).unwrap_or_default()))
            .collect();
        for root in roots {
            let (given, whole) = (as_given(root), whole_path(root));
            // A folder may have moved, and left a link in its place.
            if given != whole && whole.exists() && survey.known.contains_key(&given) {
                survey.roots.push((given, None));
            }
            survey.search(whole)?;
        }
        survey.find_gone();
        Ok(survey)
    }

    /// The changes to the list of folders, which names none that lies within another.
    pub fn folders(&self) -> impl Iterator<Item = (&PathBuf, Option<&Place>)> {
        let surveyed = self.roots.iter().map(|(path, place)| (path, place.as_ref()));
        let all = self.known.iter().map(|(path, place)| (path, Some(place))).chain(surveyed);
        all.clone().map(move |(path, place)| {
            let is_within = all.clone().any(|(other, _)| other != path && is_reached(path, other));
            (path, place.filter(|_| !is_within))
        })
    }

    fn search(&mut self, root: PathBuf) -> Result<()> {
        let has_files = self.stored.keys().any(|path| path.starts_with(&root));
        let place = match self.drives.describe(&root) {
            Ok((_, place)) => place,
            Err(_) if has_files || self.known.contains_key(&root) => {
                if has_files {
                    self.keep(root, "is missing")
                } else {
                    self.roots.push((root, None))
                }
                return Ok(());
            }
            Err(cause) => return Err(vlm_data::Error::reading(&root)(cause).into()),
        };
        let mut is_empty = true;
        for media in find_media([&root]) {
            let found = media.and_then(|media| {
                let (stamp, place) =
                    self.drives.describe(media.path()).map_err(vlm_data::Error::reading(media.path()))?;
                Ok(Found { media, stamp, place })
            });
            is_empty &= found.is_err();
            match found {
                Ok(found) => _ = self.found.insert(found.media.path().into(), found),
                Err(error) => {
                    self.unreadable
                        .push(if let vlm_data::Error::Read { path, .. } = &error { path } else { &root }.clone());
                    self.problems.push(error);
                }
            }
        }
        if is_empty && has_files && self.known.get(&root).is_some_and(|&earlier| earlier != place) {
            self.keep(root, "is empty, and is not the folder that was indexed");
        } else {
            self.roots.push((root, Some(place)));
        }
        Ok(())
    }

    fn find_gone(&mut self) {
        // A drive that is mounted anew is still known by any file that is as it was.
        let unchanged = self
            .stored
            .iter()
            .filter(|(path, origin)| self.found.get(*path).is_some_and(|it| it.stamp == origin.stamp));
        let present: HashSet<u64> = unchanged.map(|(_, origin)| origin.place.drive).collect();
        let absent = self.stored.iter().filter(|(path, _)| !self.found.contains_key(*path));
        for (path, drive) in absent.map(|(path, origin)| (path.clone(), origin.place.drive)).collect::<Vec<_>>() {
            if !self.roots.iter().any(|(root, _)| is_reached(&path, root))
                || self.unreadable.iter().any(|it| path.starts_with(it))
            {
                continue;
            }
            let folder = path.parent().unwrap_or(&path);
            if let Some(Err(cause)) = path.is_file().then(|| File::open(&path)) {
                self.problems.push(vlm_data::Error::reading(&path)(cause));
            } else if path.exists() || present.contains(&drive) || self.drives.of(folder) == drive {
                self.gone.push(path);
            } else {
                let lost = folder.ancestors().take_while(|folder| !folder.exists()).last().unwrap_or(folder);
                self.keep(lost.into(), "is not on the drive that was indexed");
            }
        }
    }

    fn keep(&mut self, folder: PathBuf, state: &str) {
        let remedy = "if it is gone for good, have the index forget it";
        let problem = format!("{state}, as when a drive is unplugged, so its files stay in the index; {remedy}");
        self.problems.push(vlm_data::Error::content(&folder, problem));
        self.unreadable.push(folder);
    }
}

/// With no link resolved.
pub(super) fn as_given(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into()).components().collect()
}

/// With links resolved, as far as the path exists.
pub(super) fn whole_path(path: &Path) -> PathBuf {
    let path = as_given(path);
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?).components().collect());
    path.ancestors().find_map(resolve).unwrap_or(path.clone())
}
