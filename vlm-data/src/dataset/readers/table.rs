//! CSV and TSV files of path and caption.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Row, file_name};
use crate::files::read_text;
use crate::{Error, Result};

/// Names for the path's column and the caption's, as [`plain`] writes them, the likeliest first.
pub(super) const COLUMNS: [&[&str]; 2] = [
    &[
        "filepath",
        "imagepath",
        "path",
        "filename",
        "imagename",
        "imagefile",
        "file",
        "image",
        "img",
        "picture",
        "photo",
        "video",
        "imageid",
        "videoid",
        "imageurl",
        "url",
    ],
    &["caption", "captions", "text", "title", "description", "comment", "sentence", "prompt", "name"],
];
/// A title and notes may come before the header.
const MOST_LEADING_ROWS: usize = 20;

/// A column's name without its case, spaces and marks.
pub(super) fn plain(name: &str) -> String {
    name.to_lowercase().chars().filter(|it| it.is_alphanumeric()).collect()
}

/// The places among `names` of the path and the caption.
pub(super) fn find_columns(names: &[String], given: Option<&[String; 2]>) -> [Option<usize>; 2] {
    let place = |wanted: &str| names.iter().position(|name| plain(name) == plain(wanted));
    [0, 1].map(|side| given.map_or_else(|| COLUMNS[side].iter().find_map(|it| place(it)), |given| place(&given[side])))
}

struct Layout {
    separator: u8,
    /// The rows before the data.
    skipped: usize,
    columns: [usize; 2],
    width: usize,
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    // Tab-separated captions often open a quotation that they never close.
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).quoting(separator != b'\t').trim(Trim::None);
    builder
        .from_reader(text.as_bytes())
        .into_records()
        .flatten()
        .filter(|record| record.iter().any(|it| !it.trim().is_empty()))
}

fn cell(text: &str, separator: u8) -> String {
    let quoted = text.trim().strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    // The reader has already unquoted a cell, unless a tab or a space came before it.
    let quoted = quoted
        .filter(|inner| (separator == b'\t' || text.starts_with(' ')) && !inner.replace("\"\"", "").contains('"'));
    quoted.map_or_else(|| text.trim().into(), |inner| inner.replace("\"\"", "\""))
}

fn layout(text: &str, given: Option<&[String; 2]>) -> Option<Layout> {
    let leading = |separator| {
        records(text, separator).take(MOST_LEADING_ROWS).enumerate().map(move |(row, it)| (separator, row, it))
    };
    let rows = || b"\t,;|".iter().copied().flat_map(leading);
    let by_header = rows().find_map(|(separator, row, record)| {
        let [path, caption] = find_columns(&record.iter().map(Into::into).collect::<Vec<_>>(), given);
        Some(Layout { separator, skipped: row + 1, columns: [path?, caption?], width: record.len() })
    });
    // Conceptual Captions has no header, and puts its addresses second.
    by_header.or_else(|| {
        rows().find_map(|(separator, row, record)| {
            let is_picture =
                |it: &str| crate::picture::has_picture_extension(Path::new(file_name(&cell(it, separator))));
            let is_address = |it: &str| it.trim().starts_with("http") && it.contains("://");
            let path = record.iter().position(|it| is_picture(it) || is_address(it))?;
            (given.is_none() && row == 0 && record.len() == 2).then(|| Layout {
                separator,
                skipped: 0,
                columns: [path, 1 - path],
                width: 2,
            })
        })
    })
}

pub(super) fn read(path: &Path, given: Option<&[String; 2]>) -> Result<Vec<Row>> {
    let text = read_text(path)?;
    let Layout { separator, skipped, columns, width } = layout(&text, given).ok_or_else(|| {
        let [paths, captions] = [0, 1].map(|side| given.map_or(COLUMNS[side][0], |given| &given[side]));
        Error::content(
            path,
            format!(
                "has no header with columns such as {paths:?} and {captions:?}; add one, or name them in `columns`"
            ),
        )
    })?;
    let row = |record: StringRecord| {
        let (line, mut cells) = (record.position().map_or(0, csv::Position::line), record.iter().collect::<Vec<_>>());
        while cells.len() > width && cells.pop_if(|last| last.trim().is_empty()).is_some() {}
        // A last column that nobody quoted has been cut at its commas.
        let rest = cells
            .get(columns[1]..)
            .filter(|_| columns[1] + 1 == width)
            .map(|rest| rest.join(&char::from(separator).to_string()));
        let caption = rest.as_deref().or(cells.get(columns[1]).copied().filter(|_| cells.len() <= width));
        match [cells.get(columns[0]).copied(), caption]
            .map(|it| it.map(|it| cell(it, separator)).filter(|it| !it.is_empty()))
        {
            [Some(name), Some(caption)] => Row::caption(name, &caption),
            _ => Row::bad(format!("line {line} does not have a path and a caption in its {width} columns; correct it")),
        }
    };
    if separator != b'\t'
        && text.matches('"').count() % 2 == 1
        && records(&text, separator).last().is_some_and(|it| it.iter().any(|it| it.trim().contains('\n')))
    {
        return Err(Error::content(path, "opens a quotation that it never closes; close it, or double the mark"));
    }
    Ok(records(&text, separator).skip(skipped).map(row).collect())
}
