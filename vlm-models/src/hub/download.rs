//! A blob takes its name only once its size and checksum are right.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use sha2::Digest;

use super::client::{Client, Failure, RemoteFile};
use super::retry::with_retries;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const CHUNK: usize = 1 << 18;

/// Makes `blob` hold `file`. The caller holds the blob's lock.
pub(super) fn ensure(client: &Client, file: &RemoteFile, blob: &Path) -> Result<(), Failure> {
    if matches(file, blob).unwrap_or(false) {
        return Ok(());
    }
    // One fixed name, so that what a killed process left is overwritten and does not pile up.
    let partial = blob.with_added_extension("vlm.incomplete");
    let outcome = receive(client, file, &partial).and_then(|()| match matches(file, &partial) {
        Ok(true) => fs::rename(&partial, blob).map_err(Failure::Cache),
        Ok(false) => Err(Failure::Mismatch),
        Err(cause) => Err(Failure::Cache(cause)),
    });
    if outcome.is_err() {
        fs::remove_file(&partial).ok();
    }
    outcome
}

/// Goes on after a broken connection for as long as that brings the file further.
fn receive(client: &Client, file: &RemoteFile, path: &Path) -> Result<(), Failure> {
    let mut out = File::create(path).map_err(Failure::Cache)?;
    let (mut done, mut furthest) = (0, 0);
    with_retries(|advanced| {
        let outcome = receive_once(client, file, &mut out, &mut done);
        (*advanced, furthest) = (done > furthest, furthest.max(done));
        outcome
    })?;
    out.sync_all().map_err(Failure::Cache)
}

fn receive_once(client: &Client, file: &RemoteFile, out: &mut File, done: &mut u64) -> Result<(), Failure> {
    let (start, body) = client.open(file, *done)?;
    *done = out.seek(SeekFrom::Start(start)).map_err(Failure::Cache)?;
    // One byte too many is enough to fail the size check.
    let mut body = body.take(file.size.saturating_sub(start).saturating_add(1));
    let mut chunk = vec![0; CHUNK];
    client.report(file, *done);
    let mut reported = Instant::now();
    loop {
        let count = body.read(&mut chunk).map_err(ureq::Error::from)?;
        if count == 0 {
            client.report(file, *done);
            return Ok(());
        }
        out.write_all(&chunk[..count]).map_err(Failure::Cache)?;
        *done += count as u64;
        if reported.elapsed() >= REPORT_INTERVAL && *done < file.size {
            client.report(file, *done);
            reported = Instant::now();
        }
    }
}

fn matches(file: &RemoteFile, path: &Path) -> io::Result<bool> {
    let content = File::open(path)?;
    if content.metadata()?.len() != file.size {
        return Ok(false);
    }
    let hash = match file.hash.len() {
        64 => digest(sha2::Sha256::new(), content)?,
        40 => digest(sha1::Sha1::new_with_prefix(format!("blob {}\0", file.size)), content)?,
        // A mirror's own kind of tag says nothing about the content.
        _ => return Ok(true),
    };
    Ok(hash.eq_ignore_ascii_case(&file.hash))
}

fn digest(mut hasher: impl Digest, mut content: File) -> io::Result<String> {
    let mut chunk = vec![0; CHUNK];
    loop {
        match content.read(&mut chunk)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&chunk[..count]),
        }
    }
}
