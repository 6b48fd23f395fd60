use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The settings that a kind of part is built from. burn's `#[derive(Config)]` gives the supertraits.
pub trait PartConfig: Serialize + DeserializeOwned + 'static {
    /// The name of this kind of part in a saved model.
    const KIND: &'static str;

    /// Its defaults, which a recipe may then leave out. Sizes that have none are [`UNSET`](crate::settings::UNSET).
    fn template() -> Option<Self> {
        None
    }
}

/// How to build a part again: what a saved model holds beside the weights.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// Its [`PartConfig::KIND`].
    pub kind: String,
    /// Its config.
    pub settings: serde_json::Value,
    /// The part of the same role that it wraps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inner: Option<Box<Spec>>,
}

impl Spec {
    /// For a part that is built from `config` alone; `None` if that cannot be written as JSON.
    pub fn of<C: PartConfig>(config: &C) -> Option<Self> {
        Some(Self { kind: C::KIND.into(), settings: serde_json::to_value(config).ok()?, inner: None })
    }

    /// For a part that is built from `config` around another.
    pub fn around<C: PartConfig>(config: &C, inner: Option<Self>) -> Option<Self> {
        Some(Self { inner: Some(inner?.into()), ..Self::of(config)? })
    }

    /// As a recipe writes it: one table of its `kind`, its settings, and any `inner` part.
    pub fn table(&self) -> serde_json::Value {
        let mut table = self.settings.as_object().cloned().unwrap_or_default();
        table.insert("kind".into(), self.kind.clone().into());
        table.extend(self.inner.iter().map(|inner| ("inner".into(), inner.table())));
        table.into()
    }

    /// The config again. A setting that was added after it was saved has its default.
    ///
    /// # Errors
    ///
    /// If the settings are not a `C`.
    pub fn config<C: PartConfig>(&self) -> Result<C> {
        crate::settings::read(&self.settings, C::template())
            .map_err(|cause| Error::Config { field: "settings", problem: format!("are invalid: {cause}") })
    }
}
