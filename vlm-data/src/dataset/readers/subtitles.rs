//! SubRip and WebVTT.

use std::ops::Range;
use std::path::Path;

use crate::files::read_text;
use crate::{Error, Result};

/// What is spoken in `video` during `span`, from its file in `folder`; `None` if there is no such file, or nothing is.
pub(super) fn within(folder: &Path, video: &Path, span: Option<&Range<f64>>) -> Result<Option<String>> {
    let stem = if video.is_dir() { video.file_name() } else { video.file_stem() }.unwrap_or_default();
    let paths = ["srt", "vtt", "en.srt", "en.vtt"].map(|extension| folder.join(stem).with_added_extension(extension));
    let Some(path) = paths.iter().find(|path| path.is_file()) else { return Ok(None) };
    let (text, mut spoken, mut is_wanted) = (read_text(path)?, Vec::new(), false);
    // In WebVTT only an empty line ends a cue, and YouTube begins cues with a line of one space.
    let ends_cue = |line: &str| if text.starts_with("WEBVTT") { line.is_empty() } else { line.trim().is_empty() };
    for (number, line) in (1..).zip(text.lines()) {
        if let Some((start, rest)) = line.split_once("-->") {
            let times = seconds(start.trim()).zip(rest.split_whitespace().next().and_then(seconds));
            let (start, end) =
                times.ok_or_else(|| Error::content(path, format!("line {number} is not two times; correct it")))?;
            is_wanted = span.is_none_or(|span| start < span.end && end > span.start);
        } else if ends_cue(line) {
            is_wanted = false;
        } else if is_wanted && !line.trim().is_empty() {
            spoken.push(without_markup(line));
        }
    }
    // Rolling subtitles show each line twice.
    spoken.dedup();
    Ok(Some(spoken.join(" ")).filter(|spoken| !spoken.trim().is_empty()))
}

/// `01:02:03,500` or `02:03.500`.
fn seconds(time: &str) -> Option<f64> {
    time.replace(',', ".").split(':').try_fold(0.0, |total, part| Some(total * 60.0 + part.parse::<f64>().ok()?))
}

fn without_markup(line: &str) -> String {
    let mut parts = line.split('<');
    let first = parts.next().unwrap_or_default().to_owned();
    let text = parts
        .fold(first, |text, part| text + &part.split_once('>').map_or(format!("<{part}"), |(_, rest)| rest.into()));
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&nbsp;", " ").replace("&amp;", "&").trim().into()
}
