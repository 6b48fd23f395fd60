//! WebDataset: tar files in which neighbours that share a name up to its first dot make one example.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::dataset::{Dataset, Example, Source};
use crate::files::decode_text;
use crate::picture::{has_picture_extension, is_hidden};
use crate::{Error, Result};

/// The largest member that is read.
const MOST_BYTES: u64 = 256 << 20;
const MOST_SHARDS: usize = 1 << 20;

/// `path` is a shard, a folder of them, or a name with a range such as `{0000..0099}`.
pub(super) fn open(path: &Path) -> Result<Source> {
    let shards = match expand(&path.to_string_lossy()).filter(|_| !path.exists()) {
        Some(shards) => shards,
        None => {
            let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            let files = walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));
            let files = files.collect::<Result<Vec<_>, _>>().map_err(|cause| Error::reading(path)(cause.into()))?;
            let is_shard =
                |file: &Path| file.is_file() && (file == path || file.extension().is_some_and(|it| it == "tar"));
            files.into_iter().map(walkdir::DirEntry::into_path).filter(|file| is_shard(file)).collect()
        }
    };
    // A mistyped name shows now, and not as a shard that is skipped hours later.
    shards.iter().try_for_each(|shard| shard.metadata().map(drop).map_err(Error::reading(shard)))?;
    if shards.is_empty() {
        return Err(Error::content(path, "has no .tar file; give uncompressed shards"));
    }
    Ok(Source::sharded(path.display().to_string(), shards.len(), move |shard| Shard::open(&shards[shard])))
}

fn expand(pattern: &str) -> Option<Vec<PathBuf>> {
    let (start, rest) = pattern.rsplit_once('{')?;
    let (range, end) = rest.split_once('}')?;
    let (first, last) = range.split_once("..")?;
    let (width, numbers) = (first.len(), first.parse::<u64>().ok()?..=last.parse().ok()?);
    Some(numbers.take(MOST_SHARDS).map(|number| format!("{start}{number:0width$}{end}").into()).collect())
}

/// Only its members' places are held. They are read as they are needed.
struct Shard {
    path: PathBuf,
    examples: Vec<Members>,
    /// What ended the listing early, which counts as one more example, and a bad one.
    damage: Option<String>,
}

/// The offset and size of each.
#[derive(Default)]
struct Members {
    key: String,
    picture: Option<[u64; 2]>,
    text: Option<[u64; 2]>,
    json: Option<[u64; 2]>,
}

impl Shard {
    fn open(path: &Path) -> Result<Self> {
        let (file, mut examples) = (File::open(path).map_err(Error::reading(path))?, Vec::new());
        let damage = list(file, &mut examples).err().map(|cause| cause.to_string());
        let shard = Self { path: path.into(), examples, damage };
        if shard.examples.is_empty() && shard.damage.is_some() { Err(shard.damage()) } else { Ok(shard) }
    }

    fn damage(&self) -> Error {
        // The cause may quote the bytes that it could not read.
        let cause: String = self.damage.iter().flat_map(|it| it.escape_debug()).take(80).collect();
        let count = self.examples.len();
        let problem = format!("cannot be read past {count} examples ({cause}); give a whole, uncompressed tar file");
        Error::content(&self.path, problem)
    }

    fn read(&self, [offset, size]: [u64; 2]) -> io::Result<Vec<u8>> {
        if size > MOST_BYTES {
            return Err(io::Error::other(format!("a member is over the limit of {} MiB", MOST_BYTES >> 20)));
        }
        let (mut file, mut bytes) = (File::open(&self.path)?, vec![0; size as usize]);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    }
}

fn list(file: File, examples: &mut Vec<Members>) -> io::Result<()> {
    let (length, mut archive, mut end) = (file.metadata()?.len(), tar::Archive::new(file), 0);
    for entry in archive.entries_with_seek()? {
        let entry = entry?;
        let (path, place) = (entry.path()?, [entry.raw_file_position(), entry.size()]);
        end = place[0].saturating_add(place[1]);
        let is_data =
            entry.header().entry_type().is_file() && !path.iter().any(|part| part != "." && is_hidden(Path::new(part)));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let Some((stem, extension)) = name.split_once('.').filter(|_| is_data && end <= length) else { continue };
        let key = path.with_file_name(stem).to_string_lossy().into_owned();
        if examples.last().is_none_or(|last| last.key != key) {
            examples.push(Members { key, ..Members::default() });
        }
        let members = examples.last_mut().expect("one has been added");
        let slot = match extension.to_lowercase().as_str() {
            "txt" | "text" | "caption" => &mut members.text,
            "json" => &mut members.json,
            _ if has_picture_extension(&path) => &mut members.picture,
            _ => continue,
        };
        slot.get_or_insert(place);
    }
    // A whole archive ends in empty blocks.
    if length < end.saturating_add(512) { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

impl Dataset for Shard {
    fn count(&self) -> usize {
        self.examples.len() + usize::from(self.damage.is_some())
    }

    fn get(&self, index: usize) -> Result<Example> {
        let Members { key, picture, text, json } = self.examples.get(index).ok_or_else(|| self.damage())?;
        let name = self.path.join(key.trim_start_matches('/'));
        let read = |place| self.read(place).map_err(Error::reading(&name));
        let caption = match (text, json) {
            (Some(text), _) => Some(decode_text(&name, &read(*text)?)?),
            (_, Some(json)) => {
                let fields = serde_json::from_slice::<serde_json::Value>(&read(*json)?).unwrap_or_default();
                ["caption", "text"].into_iter().find_map(|key| fields[key].as_str()).map(Into::into)
            }
            _ => None,
        };
        let lacks =
            || Error::content(&name, "is not a picture with a text; keep an example's files together in the shard");
        let (picture, caption) = picture.zip(caption).ok_or_else(lacks)?;
        Ok(Example::new(name.display().to_string(), read(picture)?, caption.trim()))
    }
}
