//! How to bring an index to what a survey found, embedding as little as can be.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::origin::{self, Origin};
use super::survey::{Found, Survey};

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub unchanged: usize,
    /// Files whose stamp has changed, and whose bytes have not.
    pub touched: Vec<(PathBuf, Origin)>,
    /// From where, and to where.
    pub renames: Vec<(PathBuf, PathBuf, Origin)>,
    /// Likewise, for files with the bytes of an indexed one that stays.
    pub copies: Vec<(PathBuf, PathBuf, Origin)>,
    pub removals: Vec<PathBuf>,
    pub to_embed: Vec<Found>,
}

impl Plan {
    pub fn of(Survey { stored, found, gone, .. }: &Survey) -> Self {
        let (mut plan, mut changed) = (Self::default(), Vec::new());
        let sizes: HashSet<u64> = stored.values().map(|origin| origin.stamp.size).collect();
        // The paths whose stored vectors are no longer those of the file there.
        let mut vacated: HashSet<&Path> = gone.iter().map(PathBuf::as_path).collect();
        for (path, file @ Found { stamp, place, .. }) in found {
            let earlier = stored.get(path);
            if earlier.is_some_and(|earlier| earlier.stamp == *stamp) {
                plan.unchanged += 1;
                continue;
            }
            // Only a file of a known size can be a known one. The others are hashed as they are embedded, and so read once.
            let content = sizes.contains(&stamp.size).then(|| origin::hash(path).ok()).flatten();
            match content.map(|content| Origin { stamp: *stamp, place: *place, content }) {
                Some(now) if earlier.is_some_and(|earlier| earlier.content == now.content) => {
                    plan.touched.push((path.clone(), now))
                }
                now => {
                    vacated.extend(earlier.map(|_| path.as_path()));
                    changed.push((file, now));
                }
            }
        }

        let mut by_content = HashMap::<&str, Vec<&Path>>::new();
        stored.iter().for_each(|(path, origin)| by_content.entry(&origin.content).or_default().push(path));
        // Where each stored file that has been claimed is going.
        let mut moved = HashMap::<&Path, &Path>::new();
        for (file, now) in changed {
            let to = file.media.path();
            let Some((twins, now)) = now.and_then(|now| Some((by_content.get(&*now.content)?, now))) else {
                plan.to_embed.push(file.clone());
                continue;
            };
            // The very same file may also have come from a folder that was not surveyed.
            let has_left = |from: &Path| {
                vacated.contains(from) || stored[from].place == now.place && now.place.node != 0 && !from.exists()
            };
            if let Some(&from) = twins.iter().find(|&&from| !moved.contains_key(from) && has_left(from)) {
                moved.insert(from, to);
                plan.renames.push((from.into(), to.into(), now));
            } else {
                plan.copies.push((moved.get(twins[0]).unwrap_or(&twins[0]).into(), to.into(), now));
            }
        }
        plan.removals = gone.iter().filter(|path| !moved.contains_key(path.as_path())).cloned().collect();
        plan
    }
}
