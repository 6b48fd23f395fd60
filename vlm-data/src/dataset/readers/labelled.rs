//! The one form of JSON Lines that every task has. `docs/tasks.md` in the repository lists its keys.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use vlm_core::Boxes;

use super::listed::{Extras, Within};
use super::table::{find_columns, plain};
use super::{Id, Row, Texts};
use crate::dataset::{Label, Step, Words};

/// What is wrong with a line, worded to follow its number.
type Result<T> = std::result::Result<T, String>;

/// The most choices or pictures of one item.
const MOST_CANDIDATES: usize = 1024;

/// A class, which files give as a text, a number or a truth value.
#[derive(Deserialize)]
#[serde(untagged, expecting = "it is not a text, a number, or a list of texts")]
enum Class {
    Texts(Texts),
    Number(serde_json::Number),
    Flag(bool),
}

pub(super) struct Object {
    keys: Vec<String>,
    values: Vec<Value>,
    columns: [Option<usize>; 2],
}

impl Object {
    /// Where the keys of the path and the text are `given`, no other is read.
    pub fn parse(text: &str, given: Option<&[String; 2]>) -> Result<Self> {
        let object: Map<String, Value> =
            serde_json::from_str(text).map_err(|cause| format!("is not a JSON object ({cause})"))?;
        let (keys, values): (Vec<_>, _) = object.into_iter().filter(|(_, value)| !value.is_null()).unzip();
        let columns = find_columns(&keys, given);
        Ok(Self { keys: if given.is_some() { Vec::new() } else { keys }, values, columns })
    }

    /// The path's column, 0, or the text's, 1.
    pub fn column<T: DeserializeOwned>(&self, side: usize) -> Option<T> {
        T::deserialize(&self.values[self.columns[side]?]).ok()
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.keys.iter().position(|own| plain(own) == key).map(|place| &self.values[place]);
        value.map(T::deserialize).transpose().map_err(|cause| format!("has a wrong `{key}` ({cause})"))
    }

    /// Other programs' files use such keys for other things.
    fn get_if_fitting<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.get(key).ok().flatten()
    }

    fn text(&self) -> Result<String> {
        Ok(self.get("question")?.or_else(|| self.column(1)).unwrap_or_default())
    }

    fn answers(&self) -> Result<Option<Vec<String>>> {
        match self.get("answer")? {
            None => Ok(None),
            Some(Class::Texts(Texts::Many(answers))) if answers.is_empty() => {
                Err("has an empty list as its answer".into())
            }
            Some(Class::Texts(answers)) => Ok(Some(answers.into())),
            Some(Class::Number(number)) => Ok(Some(vec![number.to_string()])),
            // As NLVR2 writes them.
            Some(Class::Flag(flag)) => Ok(Some(vec![if flag { "True" } else { "False" }.into()])),
        }
    }

    /// `None` if it has no label, and so is a caption.
    pub fn label(&self) -> Result<Option<Words>> {
        let label = if let Some(choice) = self.choice()? {
            choice
        } else if let Some(corners) = self.get::<[f32; 4]>("box")? {
            check_boxes(&[corners]).map(|()| Label::Region(corners))?
        } else if let Some(number) = self.get::<f32>("value")? {
            number.is_finite().then_some(Label::Number(number)).ok_or("has a `value` that is too large")?
        } else if let Some(steps) =
            self.get_if_fitting::<Value>("steps").filter(Value::is_array).map(|_| self.get::<Vec<Step>>("steps"))
        {
            let steps = steps?.filter(|steps| steps.iter().all(|step| step.start < step.end));
            Label::Steps(steps.ok_or("has a step that does not end after its start")?)
        } else {
            let Some(answers) = self.answers()? else { return Ok(None) };
            return Ok(Some(Words::Question(self.text()?, answers.into_iter().map(|it| (it, 1.0)).collect())));
        };
        Ok(Some(Words::Labelled(self.text()?, label)))
    }

    fn choice(&self) -> Result<Option<Label>> {
        let right = match (self.get("choice")?, self.get::<Vec<String>>("choices")?) {
            (None, None) => return Ok(None),
            (Some(right), _) => right,
            (None, Some(choices)) => {
                let right = self.answers()?.and_then(|answers| choices.iter().position(|it| *it == answers[0]));
                right.ok_or("has `choices`, and neither a `choice` nor an `answer` that is one of them")?
            }
        };
        let count = self.get::<Vec<Value>>("choices")?.or(self.get("images")?).map_or(0, |all| all.len());
        let relevance: Vec<f32> = self.get("relevance")?.unwrap_or_default();
        if !relevance.is_empty() && relevance.len() != count || !relevance.iter().all(|it| (0.0..=1.0).contains(it)) {
            return Err(format!("has a `relevance` that is not {count} numbers from 0 to 1"));
        }
        check_choice(right, count).map(|()| Some(Label::Choice { right, relevance }))
    }

    /// VCR's second question: why the right answer is right.
    pub fn rationale(&self) -> Result<Option<Row>> {
        let Some(reasons) = self.get::<Vec<String>>("rationales")? else { return Ok(None) };
        let (Some(Label::Choice { right, .. }), Some(answers), Some(reason)) =
            (self.choice()?, self.get::<Vec<String>>("choices")?, self.get("rationale")?)
        else {
            return Err("has `rationales`, and lacks `choices` or the number of its `rationale`".into());
        };
        check_choice(reason, reasons.len())?;
        let label = Label::Choice { right: reason, relevance: Vec::new() };
        let mut row = self.row(Words::Labelled(format!("{} {}", self.text()?, answers[right]), label))?;
        row.extras.get_or_insert_default().choices = reasons;
        Ok(Some(Row { kind: Some("QA→R".into()), ..row }))
    }

    pub fn row(&self, words: Words) -> Result<Row> {
        let names = self.get::<Vec<Id>>("images")?.or_else(|| Some(vec![self.column(0)?]));
        let mut names = names.into_iter().flatten().map(|name| name.to_string());
        let name = names.next().ok_or("has no path, under a key such as `image`")?;
        let has_rationales = self.get::<Value>("rationales")?.is_some();
        let own_group = || has_rationales.then(|| Value::from(self.values.clone()).to_string());
        let extras = Extras {
            views: names.collect(),
            choices: self.get("choices")?.unwrap_or_default(),
            group: own_group().or(self.get_if_fitting::<Id>("group").map(|it| it.to_string())),
            boxes: self.get("boxes")?,
            tags: self.get_if_fitting::<Texts>("tags").map(|tags| Vec::from(tags).join(" ")),
            subtitles: self.get_if_fitting("subtitles"),
            is_video: self.get::<Value>("video")?.is_some(),
        };
        extras.boxes.iter().try_for_each(|boxes| check_boxes(boxes))?;
        if extras.views.len() >= MOST_CANDIDATES {
            return Err(format!("has over {MOST_CANDIDATES} pictures"));
        }
        let within = match if extras.is_video { (self.get("start")?, self.get("end")?) } else { (None, None) } {
            (Some(start), Some(end)) => Within::Seconds(start..end),
            (None, None) => Within::Whole,
            _ => return Err("has only one of `start` and `end`".into()),
        };
        Ok(Row {
            within,
            kind: if has_rationales { Some("Q→A".into()) } else { self.get_if_fitting("type") },
            extras: (extras != Extras::default()).then(|| extras.into()),
            ..Row::new(name, words)
        })
    }
}

fn check_choice(right: usize, count: usize) -> Result<()> {
    match count {
        2..=MOST_CANDIDATES if right < count => Ok(()),
        2..=MOST_CANDIDATES => Err(format!("chooses number {right} of {count}, which are counted from 0")),
        _ => Err(format!("has a choice among {count}, and needs 2 to {MOST_CANDIDATES} `choices` or `images`")),
    }
}

fn check_boxes(boxes: &[[f32; 4]]) -> Result<()> {
    let problem = "has a box that is not left, top, right and bottom, as fractions of the picture's sides";
    Boxes::new(&[boxes]).map(drop).map_err(|_| problem.into())
}
