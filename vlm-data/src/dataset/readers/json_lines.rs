use std::path::Path;

use serde_json::value::RawValue;

use super::labelled::Object;
use super::{Row, Texts};
use crate::Result;
use crate::dataset::Words;
use crate::files::{numbered_lines, parse_json, read_text};

/// Each line has a path, and either captions or a task's label.
pub(super) fn read(path: &Path, given: Option<&[String; 2]>) -> Result<Vec<Row>> {
    each_object(path, |object| rows_of(object, given))
}

/// The objects stand one on a line, or all in one array, as in BLIP's files.
pub(super) fn each_object(path: &Path, rows_of: impl Fn(&str) -> Result<Vec<Row>, String>) -> Result<Vec<Row>> {
    let text = read_text(path)?;
    let (unit, objects): (_, Vec<_>) = match text.trim_start().starts_with('[') {
        true => {
            ("item", (1..).zip(parse_json::<Vec<&RawValue>>(path, &text)?.into_iter().map(RawValue::get)).collect())
        }
        false => ("line", numbered_lines(&text).collect()),
    };
    let rows = objects.into_iter().flat_map(|(number, object)| {
        rows_of(object).unwrap_or_else(|problem| vec![Row::bad(format!("{unit} {number} {problem}; correct it"))])
    });
    Ok(rows.collect())
}

fn rows_of(object: &str, given: Option<&[String; 2]>) -> Result<Vec<Row>, String> {
    let object = Object::parse(object, given)?;
    if let Some(words) = object.label()? {
        return Ok([object.row(words)?].into_iter().chain(object.rationale()?).collect());
    }
    let captions = object.column::<Texts>(1).ok_or("has no text, under a key such as `caption`")?;
    Vec::from(captions).iter().map(|caption| object.row(Words::Caption(caption.trim().into()))).collect()
}
