//! The Hub's HTTP protocol.

use std::io::{self, Read};
use std::time::Duration;

use ureq::http::{Method, Request, Response, StatusCode, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};
use url::Url;

use super::cache::is_commit;
use super::{Download, Hub, is_plain_path};

const MAX_REDIRECTS: usize = 10;

/// What the Hub says about a file.
#[derive(Debug)]
pub(super) struct RemoteFile {
    pub name: String,
    pub commit: String,
    /// The content's SHA-256, or its git object id; the file's name in the cache.
    pub hash: String,
    pub size: u64,
}

/// Messages never quote an address or a response, since either can hold a credential.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// `certain` if the Hub itself answered for a known commit, and not a proxy.
    #[error("the Hub has no such model or revision, and there is no such folder; check the spelling")]
    NotFound { certain: bool },
    #[error(
        "access was refused (HTTP {0}), so the model is gated or private, or does not exist; \
         check the name, accept the terms on the model's page, and set HF_TOKEN"
    )]
    Refused(u16),
    #[error("the server answered with HTTP {0}; try again later")]
    Status(u16),
    #[error(
        "the server did not answer as the Hub does; check HF_ENDPOINT, and any proxy or sign-in page on this network"
    )]
    NotTheHub,
    #[error("the access token holds characters that cannot be sent; set HF_TOKEN to the token alone")]
    BadToken,
    #[error("the connection timed out; check the network, or raise HF_HUB_DOWNLOAD_TIMEOUT")]
    Timeout,
    #[error("the connection failed ({0}); check the network, and try again")]
    Connection(String),
    #[error("what arrived does not match the file's size or checksum; check any proxy on this network, and try again")]
    Mismatch,
    #[error("the cache cannot be written ({0}); free some space, or set HF_HOME to a writable folder")]
    Cache(io::Error),
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => Self::Timeout,
            ureq::Error::BadUri(_) => Self::NotTheHub,
            other => Self::Connection(other.to_string()),
        }
    }
}

/// Requests for the files of one model.
pub(super) struct Client {
    agent: Agent,
    hub: Hub,
    model: String,
}

impl Client {
    pub fn new(hub: &Hub, model: &str) -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("vlm/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(hub.timeout))
            .timeout_connect(Some(hub.timeout))
            .timeout_per_read(Some(hub.timeout));
        Self { agent: config.build().into(), hub: hub.clone(), model: model.into() }
    }

    /// Asks about a file, waiting at most `patience` for each answer.
    pub fn describe(&self, revision: &str, name: &str, patience: Option<Duration>) -> Result<RemoteFile, Failure> {
        // A large file's facts are on the redirect to its storage.
        let is_enough = |response: &Response<Body>| response.headers().contains_key("x-linked-size");
        let response = self.send(Method::HEAD, self.url(revision, name)?, 0, patience, is_enough)?;
        let header = |name| text_header(&response, name);
        let hash =
            header("x-linked-etag").or(header("etag")).map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let size = header("x-linked-size").or(header("content-length")).and_then(|size| size.parse().ok());
        match (header("x-repo-commit"), hash, size) {
            (Some(commit), Some(hash), Some(size))
                if is_commit(commit) && is_plain_path(hash) && !hash.contains('/') =>
            {
                Ok(RemoteFile { name: name.into(), commit: commit.into(), hash: hash.into(), size })
            }
            _ => Err(Failure::NotTheHub),
        }
    }

    /// Opens a file's content at `offset`, or at 0 if the server cannot skip. Gives which it was.
    pub fn open(&self, file: &RemoteFile, offset: u64) -> Result<(u64, impl Read + use<>), Failure> {
        let response = match self.send(Method::GET, self.url(&file.commit, &file.name)?, offset, None, |_| false) {
            Err(Failure::NotFound { .. }) => Err(Failure::Status(404)),
            other => other,
        }?;
        let start = if response.status() == StatusCode::PARTIAL_CONTENT { offset } else { 0 };
        Ok((start, response.into_body().into_reader()))
    }

    pub fn report(&self, file: &RemoteFile, done: u64) {
        if let Some(on_download) = &self.hub.on_download {
            on_download(Download { file: &file.name, done, total: file.size });
        }
    }

    /// A message for `failure`, in which no library's wording can show the token.
    pub fn explain(&self, failure: &Failure) -> String {
        self.hub.token.iter().fold(failure.to_string(), |message, token| message.replace(token, "<token>"))
    }

    fn url(&self, revision: &str, name: &str) -> Result<Url, Failure> {
        let (endpoint, revision) = (self.hub.endpoint.trim_end_matches('/'), revision.replace('/', "%2F"));
        Url::parse(&format!("{endpoint}/{}/resolve/{revision}/{name}", self.model)).map_err(|_| Failure::NotTheHub)
    }

    /// Follows redirects itself, so that the token goes to the Hub's own origin and no other.
    fn send(
        &self,
        method: Method,
        mut url: Url,
        offset: u64,
        patience: Option<Duration>,
        is_enough: impl Fn(&Response<Body>) -> bool,
    ) -> Result<Response<Body>, Failure> {
        let origin = url.origin();
        for _ in 0..MAX_REDIRECTS {
            let mut request =
                Request::builder().method(&method).uri(url.as_str()).header(header::ACCEPT_ENCODING, "identity");
            if let Some(token) = self.hub.token.as_ref().filter(|_| url.origin() == origin) {
                request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
            }
            if offset > 0 {
                request = request.header(header::RANGE, format!("bytes={offset}-"));
            }
            let request = request.body(()).map_err(|_| Failure::BadToken)?;
            let response = self.agent.run(self.agent.configure_request(request).timeout_global(patience).build())?;
            match response.status().as_u16() {
                200..=299 => return Ok(response),
                300..=399 if is_enough(&response) => return Ok(response),
                300..=399 => {
                    let location = text_header(&response, "location").and_then(|location| url.join(location).ok());
                    url = location.ok_or(Failure::NotTheHub)?;
                }
                404 => return Err(Failure::NotFound { certain: response.headers().contains_key("x-repo-commit") }),
                status @ (401 | 403) => return Err(Failure::Refused(status)),
                status => return Err(Failure::Status(status)),
            }
        }
        Err(Failure::NotTheHub)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.hub.fmt(f)
    }
}

fn text_header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
