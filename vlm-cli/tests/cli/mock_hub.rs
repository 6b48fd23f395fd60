//! A Hub on loopback that serves the tiny CLIP. As on the real one, weights redirect to another origin.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use sha2::Digest;

use crate::common::fixture;

pub const TOKEN: &str = "hf_averysecrettoken";
pub const SIGNATURE: &str = "asecretsignature";
pub const FIRST_COMMIT: &str = "1111111111111111111111111111111111111111";
pub const WEIGHTS: &str = "model.safetensors";

/// What goes wrong. The first four affect every request, and the others the weights' content.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// A few requests get a 503.
    Busy,
    Gated,
    SignInPage,
    Silent,
    ErrorPage(u16),
    WrongContent,
    Stall,
    Cut,
    /// Each answer breaks off halfway through the file, and ranges are honoured.
    Flaky,
    Slow,
}

pub struct Request {
    pub line: String,
    pub to_storage: bool,
    pub has_token: bool,
}

pub struct State {
    pub fault: Option<Fault>,
    pub main: &'static str,
    pub requests: Vec<Request>,
}

#[derive(Clone)]
pub struct MockHub {
    pub endpoint: String,
    storage: String,
    state: Arc<Mutex<State>>,
}

pub fn hash_of(name: &str, content: &[u8]) -> String {
    if name == WEIGHTS {
        return hex::encode(sha2::Sha256::digest(content));
    }
    hex::encode(sha1::Sha1::digest([format!("blob {}\0", content.len()).as_bytes(), content].concat()))
}

impl MockHub {
    pub fn start(fault: Option<Fault>) -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [endpoint, storage] =
            listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let hub = Self {
            endpoint,
            storage,
            state: Arc::new(Mutex::new(State { fault, main: FIRST_COMMIT, requests: Vec::new() })),
        };
        for (listener, to_storage) in listeners.into_iter().zip([false, true]) {
            let hub = hub.clone();
            std::thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let hub = hub.clone();
                    std::thread::spawn(move || hub.answer(&stream, to_storage));
                }
            });
        }
        hub
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn weight_downloads(&self) -> usize {
        self.state().requests.iter().filter(|request| request.to_storage).count()
    }

    fn answer(&self, mut stream: &TcpStream, to_storage: bool) -> io::Result<()> {
        let head: Vec<String> =
            BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(line) = head.first() else { return Ok(()) };
        let has_token = head.iter().any(|header| header.ends_with(&format!("Bearer {TOKEN}")));
        let (fault, main, number) = {
            let mut state = self.state();
            state.requests.push(Request { line: line.clone(), to_storage, has_token });
            (state.fault, state.main, state.requests.len())
        };
        let send = |mut stream: &TcpStream, status: u16, headers: &str, body: &[u8], sent: usize| {
            write!(
                stream,
                "HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
                body.len()
            )?;
            stream.write_all(if line.starts_with("HEAD") { &[] } else { &body[..sent.min(body.len())] })
        };
        let whole = |status, headers: &str, body: &[u8]| send(stream, status, headers, body, usize::MAX);
        // Pages repeat the request, so that quoting one would show the token.
        let page = format!("<html>{head:?}</html>").into_bytes();
        let wait_for_the_client_to_leave = |mut stream: &TcpStream| stream.read(&mut [0]).map(drop);

        if fault == Some(Fault::Busy) && number % 3 == 1 && number < 9 {
            return whole(503, "", &page);
        }
        if to_storage {
            let mut weights = std::fs::read(fixture("clip").join(WEIGHTS))?;
            let half = weights.len() / 2 + 1;
            let offset = head
                .iter()
                .find_map(|header| header.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse::<usize>().ok());
            return match (fault, offset) {
                (Some(Fault::ErrorPage(status)), _) => whole(status, "", &page),
                (Some(Fault::WrongContent), _) => {
                    weights[half] ^= 1;
                    whole(200, "", &weights)
                }
                (Some(Fault::Stall), _) => {
                    send(stream, 200, "", &weights, half).and_then(|()| wait_for_the_client_to_leave(stream))
                }
                (Some(Fault::Flaky), Some(offset)) => send(stream, 206, "", &weights[offset..], half),
                (Some(Fault::Cut | Fault::Flaky), _) => send(stream, 200, "", &weights, half),
                (Some(Fault::Slow), _) => {
                    send(stream, 200, "", &weights, half)?;
                    std::thread::sleep(Duration::from_millis(500));
                    stream.write_all(&weights[half..])
                }
                _ => whole(200, "", &weights),
            };
        }

        let target = line.split(' ').nth(1).unwrap_or_default();
        let (path, is_redirected) = target.split_once('?').map_or((target, false), |(path, _)| (path, true));
        let Some((revision, name)) = path.strip_prefix("/owner/clip/resolve/").and_then(|rest| rest.split_once('/'))
        else {
            return whole(404, "", &page);
        };
        let commit = match revision {
            "main" => main,
            "v1" | "refs%2Fpr%2F1" => FIRST_COMMIT,
            commit if commit.len() == 40 => commit,
            _ => return whole(404, "", &page),
        };
        let commit = format!("x-repo-commit: {commit}\r\n");
        match (fault, std::fs::read(fixture("clip").join(name))) {
            (Some(Fault::Gated), _) if !has_token => whole(401, "x-error-code: GatedRepo\r\n", &page),
            (Some(Fault::SignInPage), _) => whole(200, "", &page),
            (Some(Fault::Silent), _) => wait_for_the_client_to_leave(stream),
            (_, Err(_)) => whole(404, &commit, &page),
            (_, Ok(content)) if name == WEIGHTS => {
                let (hash, size, storage) = (hash_of(name, &content), content.len(), &self.storage);
                let link = format!(
                    "x-linked-etag: \"{hash}\"\r\nx-linked-size: {size}\r\nlocation: {storage}/{hash}?{SIGNATURE}\r\n"
                );
                whole(302, &(commit + &link), b"")
            }
            // The Hub answers for a small file through a relative redirect.
            (_, Ok(_)) if !is_redirected => whole(307, &format!("{commit}location: {path}?cache\r\n"), b""),
            (_, Ok(content)) => whole(200, &format!("{commit}etag: \"{}\"\r\n", hash_of(name, &content)), &content),
        }
    }
}
