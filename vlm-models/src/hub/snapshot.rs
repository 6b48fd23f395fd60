use std::path::PathBuf;

use super::Hub;
use super::cache::{Cache, is_commit};
#[cfg(feature = "hub")]
use super::client::{Client, Failure};
#[cfg(feature = "hub")]
use super::retry::with_retries;
use crate::{Error, Result};

/// Every model has this file, so asking about it tells a revision's commit.
const PROBE: &str = "config.json";

/// One commit of one model. All its files come from that commit, even if the branch moves meanwhile.
#[derive(Debug)]
pub(crate) struct Snapshot {
    #[cfg(feature = "hub")]
    model: String,
    revision: String,
    commit: String,
    cache: Cache,
    #[cfg(feature = "hub")]
    client: Option<Client>,
}

impl Snapshot {
    /// Opens `owner/name` or `owner/name@revision`.
    pub fn open(hub: &Hub, name: &str) -> Result<Self> {
        let (model, revision) = name.split_once('@').unwrap_or((name, "main"));
        if model.matches('/').count() > 1 || !is_plain_path(model) || !is_plain_path(revision) {
            return Err(Error::Name(name.into()));
        }
        let cache = Cache::new(&hub.cache, model);
        let commit =
            if is_commit(revision) { revision.to_lowercase() } else { cache.commit_of(revision).unwrap_or_default() };
        let mut snapshot = Self {
            #[cfg(feature = "hub")]
            model: model.into(),
            revision: revision.into(),
            commit,
            cache,
            #[cfg(feature = "hub")]
            client: (!hub.offline).then(|| Client::new(hub, model)),
        };
        snapshot.update()?;
        if snapshot.commit.is_empty() {
            return Err(Error::MissingFile {
                model: name.into(),
                file: PROBE.into(),
                remedy: snapshot.remedy().into(),
            });
        }
        Ok(snapshot)
    }

    pub fn commit(&self) -> &str {
        &self.commit
    }

    pub fn folder(&self) -> PathBuf {
        self.cache.snapshot(&self.commit)
    }

    /// Points the revision at this commit, unless the earlier one has files that offline use would then lose.
    pub fn remember(&self) {
        let is_better = |earlier: String| {
            let mut files = self.cache.snapshot(&earlier).read_dir().into_iter().flatten().flatten();
            earlier != self.commit && files.all(|file| self.folder().join(file.file_name()).exists())
        };
        if !is_commit(&self.revision) && self.cache.commit_of(&self.revision).is_none_or(is_better) {
            self.cache.set_commit(&self.revision, &self.commit);
        }
    }
}

#[cfg(feature = "hub")]
impl Snapshot {
    /// Asks the Hub where a branch or tag points. A cached model waits only briefly, and works with no answer.
    fn update(&mut self) -> Result<()> {
        let Some(client) = self.client.as_ref().filter(|_| !is_commit(&self.revision)) else { return Ok(()) };
        let is_cached = !self.commit.is_empty();
        let describe = |patience| client.describe(&self.revision, PROBE, patience);
        match if is_cached {
            describe(Some(std::time::Duration::from_secs(1)))
        } else {
            with_retries(|_| describe(None))
        } {
            Ok(file) => self.commit = file.commit,
            Err(_) if is_cached => {}
            Err(failure) => return Err(self.error(client, PROBE, &failure)),
        }
        Ok(())
    }

    /// Downloads a file, unless the commit has none of that name.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let Some(client) = self.client.as_ref().filter(|_| !self.cache.is_known_absent(&self.commit, file)) else {
            return Ok(None);
        };
        let fetch = || {
            let remote = with_retries(|_| client.describe(&self.commit, file, None))?;
            let (blob, _lock) = self.cache.lock_blob(&remote.hash).map_err(Failure::Cache)?;
            super::download::ensure(client, &remote, &blob)?;
            self.cache.link(&remote.hash, &self.commit, file).map_err(Failure::Cache)
        };
        match fetch() {
            Ok(path) => Ok(Some(path)),
            Err(Failure::NotFound { certain }) => {
                if certain {
                    self.cache.set_absent(&self.commit, file);
                }
                Ok(None)
            }
            Err(failure) => Err(self.error(client, file, &failure)),
        }
    }

    /// What to do about a file that could not be had.
    pub fn remedy(&self) -> &'static str {
        match self.client {
            Some(_) => "choose a model that is published in transformers' format, and check its revision",
            None => "it is not in the cache, so unset HF_HUB_OFFLINE to download it, or give the model's folder",
        }
    }

    fn error(&self, client: &Client, file: &str, failure: &Failure) -> Error {
        let model =
            if self.revision == "main" { self.model.clone() } else { format!("{}@{}", self.model, self.revision) };
        Error::Download { model, file: file.into(), problem: client.explain(failure) }
    }
}

#[cfg(not(feature = "hub"))]
impl Snapshot {
    fn update(&mut self) -> Result<()> {
        Ok(())
    }

    pub fn fetch(&self, _file: &str) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    pub fn remedy(&self) -> &'static str {
        "it is not in the cache, so build with the `hub` feature to download it, or give the model's folder"
    }
}

/// Whether `name` is safe both in a URL and as a path that stays below a folder.
pub(crate) fn is_plain_path(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte);
    name.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.bytes().all(is_plain))
}
