//! A recipe as TOML.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use toml::de::{DeTable, DeValue};
use vlm_core::settings::{self, Fault};
use vlm_data::files::{folder_of, read_text};
use vlm_objectives::Mixing;
use vlm_train::TrainConfig;

use super::{Blueprint, Recipe, RunConfig, SourceConfig};
use crate::{Error, Result};

/// The default where pretrained weights themselves are moved. The usual one would undo what they know.
const FINE_TUNING_RATE: f64 = 2e-5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    model: Blueprint,
    #[serde(default)]
    objectives: Vec<Value>,
    mixing: Option<Mixing>,
    #[serde(default)]
    data: Vec<SourceConfig>,
    #[serde(default)]
    validation: Vec<SourceConfig>,
    train: Value,
    #[serde(default)]
    run: RunConfig,
}

/// A recipe's file, which is kept to give later faults their lines.
#[derive(Debug, Clone)]
pub(super) struct Text {
    path: PathBuf,
    text: String,
}

pub(super) fn read(path: &Path) -> Result<Recipe> {
    let file = Text { path: path.into(), text: read_text(path)? };
    let Tables { model, objectives, mixing, data, validation, train, run } =
        toml::from_str(&file.text).map_err(|cause| {
            file.fault(cause.span().map_or(0, |span| span.start), format!("{}; correct it", cause.message()))
        })?;
    let mut defaults = TrainConfig::template();
    if model.pretrained.is_some() && !model.new_connector && train.get("lora").is_none() {
        defaults.learning_rate = FINE_TUNING_RATE;
    }
    let train = settings::read(&train, Some(defaults)).map_err(|it| file.locate(&Fault::under("train")(it)))?;
    let mixing = mixing.or(objectives.is_empty().then(|| model.mixing())).unwrap_or_default();
    let data_folder = file.folder().into();
    let recipe = Recipe { model, objectives, mixing, data, validation, train, run, data_folder, file: Some(file) };
    recipe.check().map_err(|fault| recipe.locate(fault.into())).map(|()| recipe)
}

impl Text {
    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    /// At the line of the last of its keys that the file has.
    pub fn locate(&self, fault: &Fault) -> Error {
        let root = DeTable::parse(&self.text).map(|table| DeValue::Table(table.into_inner()));
        let (mut value, mut offset) = (root.as_ref().ok(), 0);
        for key in &fault.keys {
            let found = match value {
                Some(DeValue::Table(table)) => {
                    table.iter().find(|(own, _)| own.get_ref() == key).map(|(own, it)| (own.span(), it))
                }
                Some(DeValue::Array(list)) => {
                    key.parse().ok().and_then(|at: usize| list.get(at)).map(|it| (it.span(), it))
                }
                _ => None,
            };
            found.into_iter().for_each(|(span, inner)| (value, offset) = (Some(inner.get_ref()), span.start));
        }
        self.fault(offset, fault.to_string())
    }

    fn fault(&self, offset: usize, problem: String) -> Error {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        vlm_data::Error::content(&self.path, format!("line {line}: {problem}")).into()
    }
}
