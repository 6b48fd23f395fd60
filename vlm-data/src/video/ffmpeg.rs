use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use image::DynamicImage;
use image::codecs::pnm::PnmDecoder;

use super::Frame;
use crate::picture::MAX_DECODED_BYTES;
use crate::{Error, Result};

/// Starting `ffmpeg` and decoding from a key frame costs about as much as this many frames.
const FRAMES_PER_SEEK: usize = 150;

/// The first video stream of a file.
#[derive(Debug)]
pub(super) struct Stream {
    count: usize,
    /// Each frame's timestamp, in order, if all have one.
    times: Option<Vec<f64>>,
    /// Whether those are the ones that a decoder gives, by which a seek is checked.
    can_seek: bool,
    /// The mean of its frames a second, if it says.
    rate: Option<f64>,
}

impl Stream {
    /// Counts packets, since a header's count of frames is often wrong or absent.
    pub fn probe(path: &Path) -> Result<Self> {
        let mut command = program("ffprobe");
        command.args([
            "-v",
            "error",
            "-select_streams",
            "V:0",
            "-show_entries",
            "packet=pts_time,dts_time,flags:stream=avg_frame_rate:format=format_name",
            "-of",
            "csv=p=0",
        ]);
        let (mut times, mut first_key, mut rate, mut can_seek) = (Vec::new(), None, None, true);
        let log = run(command.arg(as_url(path)), path, |out| {
            for line in out.lines() {
                let line = line.map_err(Error::reading(path))?;
                if line == "tty" {
                    return Err(Error::content(path, "is a text; give a picture or a video"));
                }
                if let Some(ratio) = ratio(line.split(',').next().unwrap_or_default()) {
                    rate = Some(ratio).filter(|rate| rate.is_normal());
                    continue;
                }
                // The last line is the format's name, which is quoted if it has a comma.
                let [shown, decoded, flags, ..] = line.split(',').collect::<Vec<_>>()[..] else { continue };
                if line.starts_with('"') {
                    continue;
                }
                // An AVI with reordered frames says only when each is decoded, which in order are the same times.
                let time = shown.parse::<f64>().ok();
                can_seek &= time.is_some();
                first_key = first_key.or(flags.contains('K').then_some(time));
                // What comes before the first key frame cannot be decoded, and an edit list marks what it hides with a D.
                if first_key.is_some_and(|key| time.zip(key).is_none_or(|(time, key)| time >= key))
                    && !flags.contains('D')
                {
                    times.push([time, decoded.parse().ok()]);
                }
            }
            Ok(())
        })?;
        // Both programs report success for such a file.
        if ["partial file", "ended prematurely"].iter().any(|sign| log.contains(sign)) || is_cut_avi(path) {
            return Err(cut_short(path));
        }
        // Recordings that were joined end to end start their clocks again.
        let (count, is_one_clock) =
            (times.len(), times.iter().filter_map(|[_, decoded]| *decoded).is_sorted_by(|a, b| *a < b + 1.0));
        let times = times.into_iter().map(|both| both[usize::from(!can_seek)]).collect::<Option<Vec<_>>>();
        let mut times = times.filter(|_| is_one_clock);
        times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
        Ok(Self { count, times, can_seek, rate })
    }

    pub fn frame_count(&self) -> usize {
        self.count
    }

    pub fn rate(&self) -> Option<f64> {
        self.rate
    }

    /// A frame's seconds after the first, if frames have timestamps.
    pub fn moment_of(&self, index: usize) -> Option<f64> {
        self.times.as_ref().and_then(|times| Some(times.get(index)? - times[0]))
    }

    /// `indices` must rise.
    pub fn decode<T, E: From<Error>>(
        &self,
        path: &Path,
        indices: &[usize],
        keep: &mut impl FnMut(Frame) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        let mut kept = Vec::new();
        if let Some(times) =
            self.times.as_ref().filter(|_| self.can_seek && self.count > FRAMES_PER_SEEK * indices.len())
        {
            for &index in indices {
                let Some(frame) = seek(path, index, times[index])? else { break };
                kept.push(keep(frame)?);
            }
        }
        // One pass serves a short video, and one whose container cannot seek to a frame.
        let rest = &indices[kept.len()..];
        if !rest.is_empty() {
            let (mut rest, mut command) =
                (rest.iter(), decoder(path, None, &format!("select='{}'", any_of(rest)), rest.len()));
            run(&mut command, path, |out| {
                while let Some((picture, &index)) = next_picture(out, path)?.zip(rest.next()) {
                    let time = self.times.as_ref().map(|times| times[index]);
                    kept.push(keep(Frame { index, time, picture: picture.into() })?);
                }
                Ok::<_, E>(())
            })?;
        }
        if kept.len() == indices.len() { Ok(kept) } else { Err(cut_short(path).into()) }
    }
}

/// The frame at `time`; `None` if the seek lands on another.
fn seek(path: &Path, index: usize, time: f64) -> Result<Option<Frame>> {
    /// Timestamps are printed in microseconds.
    const SLACK: f64 = 1e-4;

    let filter = format!("select='gte(t,{})',showinfo", time - SLACK);
    let mut picture = None;
    let log = run(&mut decoder(path, Some(time), &filter, 1), path, |out| {
        next_picture(out, path).map(|next| picture = next)
    })?;
    let field = |after: &str| log.split_once(after)?.1.split([' ', ',']).find(|word| !word.is_empty());
    let landed = || Some(field(" pts:")?.parse::<f64>().ok()? * ratio(field("config in time_base:")?)?);
    let is_right = landed().is_some_and(|landed| (landed - time).abs() < SLACK);
    Ok(picture.filter(|_| is_right).map(|picture| Frame { index, time: Some(time), picture: picture.into() }))
}

/// Its header gives its length, unless it was written to a pipe.
fn is_cut_avi(path: &Path) -> bool {
    let mut header = [0; 8];
    let length = File::open(path)
        .and_then(|mut file| file.read_exact(&mut header).and_then(|()| file.metadata()))
        .map(|file| file.len());
    let [b'R', b'I', b'F', b'F', stated @ ..] = header else { return false };
    stated != [0xFF; 4] && length.is_ok_and(|length| length < u32::from_le_bytes(stated).into())
}

fn ratio(text: &str) -> Option<f64> {
    let (numerator, denominator) = text.split_once('/')?;
    Some(numerator.parse::<f64>().ok()? / denominator.parse::<f64>().ok()?)
}

/// Writes the first `count` frames that pass `filter` as PPM files, upright and with their own timestamps.
fn decoder(path: &Path, start: Option<f64>, filter: &str, count: usize) -> Command {
    let mut command = program("ffmpeg");
    command.args(["-nostdin", "-nostats", "-copyts", "-max_pixels", &(MAX_DECODED_BYTES / 3).to_string()]);
    // A change of size would otherwise restart the filter, and its count of frames.
    command.args(["-reinit_filter", "0"]);
    if let Some(start) = start {
        command.args(["-noaccurate_seek", "-seek_timestamp", "1", "-ss", &format!("{start:.6}")]);
    }
    command.arg("-i").arg(as_url(path)).args([
        "-map",
        "0:V:0",
        "-vf",
        &format!("{filter},scale"),
        "-frames:v",
        &count.to_string(),
    ]);
    // Newer releases call this -fps_mode, and still take it. Without it, frames are repeated to keep the rate.
    command.args(["-vsync", "passthrough", "-c:v", "ppm", "-pix_fmt", "rgb24", "-f", "image2pipe", "-"]);
    command
}

/// Balanced, since ffmpeg's parser limits an expression's depth.
fn any_of(indices: &[usize]) -> String {
    match indices {
        [index] => format!("eq(n,{index})"),
        _ => format!("({}+{})", any_of(&indices[..indices.len() / 2]), any_of(&indices[indices.len() / 2..])),
    }
}

fn next_picture(out: &mut dyn BufRead, path: &Path) -> Result<Option<DynamicImage>> {
    if out.fill_buf().map_err(Error::reading(path))?.is_empty() {
        return Ok(None);
    }
    PnmDecoder::new(out).and_then(DynamicImage::from_decoder).map(Some).map_err(|_| cut_short(path))
}

/// A playlist that poses as a video must not reach the network.
fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.args(["-hide_banner", "-protocol_whitelist", "file"]);
    command
}

/// So that a name with a colon or a leading dash is still a file's.
fn as_url(path: &Path) -> OsString {
    [Path::new("file:"), path].map(Path::as_os_str).join("".as_ref())
}

/// Hands the program's output to `read`, and gives its log.
fn run<E: From<Error>>(
    command: &mut Command,
    path: &Path,
    read: impl FnOnce(&mut dyn BufRead) -> Result<(), E>,
) -> Result<String, E> {
    let name = command.get_program().display().to_string();
    let failed = |cause: io::Error| {
        Error::content(path, format!("needs the program {name}, which cannot be run ({cause}); install ffmpeg"))
    };
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
    let ((stdout, mut stderr), mut bytes) =
        (child.stdout.take().zip(child.stderr.take()).expect("they are piped"), Vec::new());
    let outcome = std::thread::scope(|scope| {
        // The second pipe would otherwise fill while the first is read.
        scope.spawn(|| stderr.read_to_end(&mut bytes));
        read(&mut BufReader::new(stdout))
    });
    let status = child.wait().map_err(failed)?;
    outcome?;
    let log = String::from_utf8_lossy(&bytes).into_owned();
    if status.success() {
        return Ok(log);
    }
    let cause = log.lines().last().unwrap_or_default().rsplit(": ").next().unwrap_or_default();
    Err(Error::content(
        path,
        format!("is not a video that {name} can read ({cause}); get a complete copy, or convert it"),
    )
    .into())
}

fn cut_short(path: &Path) -> Error {
    Error::content(path, "is a video that is damaged or has been cut short; get a complete copy")
}
