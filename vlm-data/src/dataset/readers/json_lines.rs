use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::table::find_columns;
use super::{Id, Row, Texts};
use crate::Result;
use crate::files::{numbered_lines, parse_json, read_text};

/// Each line has a path, and either captions or a question with its answer. BLIP's files have the same objects in one array.
pub(super) fn read(path: &Path, given: Option<&[String; 2]>) -> Result<Vec<Row>> {
    let text = read_text(path)?;
    let (unit, objects): (_, Vec<_>) = match text.trim_start().starts_with('[') {
        true => {
            ("item", (1..).zip(parse_json::<Vec<&RawValue>>(path, &text)?.into_iter().map(RawValue::get)).collect())
        }
        false => ("line", numbered_lines(&text).collect()),
    };
    let rows = objects.into_iter().flat_map(|(number, object)| {
        rows_of(object, given)
            .unwrap_or_else(|problem| vec![Row::bad(format!("{unit} {number} {problem}; correct it"))])
    });
    Ok(rows.collect())
}

fn rows_of(object: &str, given: Option<&[String; 2]>) -> Result<Vec<Row>, String> {
    let object: Map<String, Value> =
        serde_json::from_str(object).map_err(|cause| format!("is not a JSON object ({cause})"))?;
    let (keys, values): (Vec<_>, Vec<_>) = object.into_iter().unzip();
    let value = |place: Option<usize>| place.map(|place| &values[place]);
    let [name, captions] = find_columns(&keys, given).map(value);
    let name = name.and_then(|name| Id::deserialize(name).ok()).ok_or("has no path, under a key such as `image`")?;
    if let ([Some(Value::String(question)), Some(answer)], None) =
        (find_columns(&keys, Some(&["question".into(), "answer".into()])).map(value), given)
    {
        let answers = Texts::deserialize(answer)
            .map(Vec::from)
            .or_else(|_| answer.as_number().map(|it| vec![it.to_string()]).ok_or(()));
        let answers = answers.ok().filter(|answers| !answers.is_empty()).ok_or("has an answer that is not a text")?;
        let kind = value(keys.iter().position(|key| key == "type")).and_then(Value::as_str).map(Into::into);
        return Ok(vec![Row::question(
            name,
            question.clone(),
            answers.into_iter().map(|it| (it, 1.0)).collect(),
            kind,
        )]);
    }
    let captions =
        captions.and_then(|it| Texts::deserialize(it).ok()).ok_or("has no text, under a key such as `caption`")?;
    Ok(Vec::from(captions).iter().map(|caption| Row::caption(&name, caption)).collect())
}
