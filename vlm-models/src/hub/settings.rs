use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How far one file's download has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Download<'a> {
    /// The file's name in the model's repository.
    pub file: &'a str,
    /// Bytes received.
    pub done: u64,
    /// The file's size in bytes.
    pub total: u64,
}

type OnDownload = Arc<dyn Fn(Download) + Send + Sync>;

/// How the Hub is reached. The default follows the environment, as the Python client does.
#[derive(Clone)]
#[non_exhaustive]
pub struct Hub {
    /// The Hub's address: `HF_ENDPOINT`.
    pub endpoint: String,
    /// The cache: `HF_HUB_CACHE`, or `hub` in `HF_HOME`.
    pub cache: PathBuf,
    /// The access token: `HF_TOKEN`, or the one that `hf auth login` stored. Only the endpoint is sent it.
    pub token: Option<String>,
    /// Whether to use the cache alone: `HF_HUB_OFFLINE`.
    pub offline: bool,
    /// How long a server may stay silent: `HF_HUB_DOWNLOAD_TIMEOUT`, or 10 seconds.
    pub timeout: Duration,
    /// Called when a download starts and ends, and about ten times a second between.
    pub on_download: Option<OnDownload>,
}

impl Default for Hub {
    fn default() -> Self {
        let home = path("HF_HOME").unwrap_or_else(|| {
            let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| user_home().join(".cache"));
            caches.join("huggingface")
        });
        let stored_token =
            || vlm_data::files::read_text(&path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok();
        let token = variable("HF_TOKEN").or_else(stored_token).map(|token| token.trim().to_owned());
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| home.join("hub")),
            token: token.filter(|token| !token.is_empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            timeout: Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(10).into()),
            on_download: None,
        }
    }
}

/// Leaves out the token, and the endpoint, which can hold a password.
impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Hub").field("cache", &self.cache).field("offline", &self.offline).finish_non_exhaustive()
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "true", "yes"].contains(&value.to_lowercase().as_str()))
}

fn user_home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
    Some(path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| user_home().join(rest)))
}
