//! What is on the disk now, and which indexed files are known to be gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use vlm_data::{Media, find_media, is_reached};
use vlm_index::Store;

use super::origin::{Origin, Place, Stamp, describe};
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
    /// The folders that were searched.
    roots: Vec<(PathBuf, Place)>,
    /// Those that were given before.
    known: HashMap<PathBuf, Place>,
    /// Indexed files that those no longer hold.
    pub gone: Vec<PathBuf>,
    /// What could not be looked into.
    pub problems: Vec<vlm_data::Error>,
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
        let mut unreadable = Vec::new();
        for root in roots {
            survey.search(whole_path(root), &mut unreadable)?;
        }

        // A drive is there if a file that was indexed on it has been found, or the folder of a missing one lies on it.
        let drives: HashSet<u64> =
            survey.found.keys().filter_map(|path| Some(survey.stored.get(path)?.place.device)).collect();
        let is_gone = |(path, origin): &(&PathBuf, &Origin)| {
            let folder = || path.ancestors().skip(1).find_map(|folder| folder.metadata().ok());
            !survey.found.contains_key(*path)
                && survey.roots.iter().any(|(root, _)| is_reached(path, root))
                && !unreadable.iter().any(|folder| path.starts_with(folder))
                && (drives.contains(&origin.place.device)
                    || folder().is_some_and(|it| describe(&it).1.device == origin.place.device))
        };
        survey.gone = survey.stored.iter().filter(is_gone).map(|(path, _)| path.clone()).collect();
        Ok(survey)
    }

    /// The changes to the list of folders, which names none that lies within another.
    pub fn folders(&self) -> impl Iterator<Item = (&PathBuf, Option<&Place>)> {
        let all = self.known.iter().chain(self.roots.iter().map(|(path, place)| (path, place)));
        all.clone().map(move |(path, place)| {
            let is_within = all.clone().any(|(other, _)| other != path && is_reached(path, other));
            (path, Some(place).filter(|_| !is_within))
        })
    }

    fn search(&mut self, root: PathBuf, unreadable: &mut Vec<PathBuf>) -> Result<()> {
        let has_files = self.stored.keys().any(|path| path.starts_with(&root));
        let kept = |state: &str| {
            let remedy = "its files stay in the index; if it is gone for good, have the index forget it";
            vlm_data::Error::content(&root, format!("{state}, as on a drive that is unplugged, so {remedy}"))
        };
        let place = match root.metadata() {
            Ok(folder) => describe(&folder).1,
            Err(_) if has_files || self.known.contains_key(&root) => {
                self.problems.push(kept("is missing"));
                return Ok(());
            }
            Err(cause) => return Err(vlm_data::Error::reading(&root)(cause).into()),
        };
        let mut is_empty = true;
        for media in find_media([&root]) {
            let found = media.and_then(|media| {
                let (stamp, place) =
                    describe(&media.path().metadata().map_err(vlm_data::Error::reading(media.path()))?);
                Ok(Found { media, stamp, place })
            });
            match found {
                Ok(found) => {
                    self.found.insert(found.media.path().into(), found);
                    is_empty = false;
                }
                Err(error) => {
                    unreadable.push(if let vlm_data::Error::Read { path, .. } = &error {
                        path.clone()
                    } else {
                        root.clone()
                    });
                    self.problems.push(error);
                }
            }
        }
        if is_empty && has_files && self.known.get(&root).is_some_and(|&earlier| earlier != place) {
            self.problems.push(kept("is empty, and is not the folder that was indexed"));
            unreadable.push(root);
        } else {
            self.roots.push((root, place));
        }
        Ok(())
    }
}

/// With links resolved, as far as the path exists.
pub(super) fn whole_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?).components().collect());
    path.ancestors().find_map(resolve).unwrap_or(path.clone())
}
