//! Configs from what a user wrote: defaults are filled in, and a key that means nothing is an error.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// In a [template](crate::PartConfig::template), a size that has no default.
pub const UNSET: usize = u32::MAX as usize;

/// What is wrong with some settings, and where.
#[derive(Debug, Clone, thiserror::Error)]
#[error("`{}`: {problem}", keys.join("."))]
pub struct Fault {
    /// The keys, or numbers in a list, that lead to it.
    pub keys: Vec<String>,
    /// What is wrong, and what to do.
    pub problem: String,
}

impl Fault {
    /// A fault at `keys`, which are joined by dots.
    pub fn at(keys: &str, problem: impl ToString) -> Self {
        let keys = keys.split('.').filter(|key| !key.is_empty()).map(Into::into).collect();
        Self { keys, problem: problem.to_string() }
    }

    /// A setting under `keys` that a part has refused.
    pub fn of(keys: &str, error: &crate::Error) -> Self {
        match error.root() {
            crate::Error::Config { field, problem } => Self::at(&format!("{keys}.{field}"), problem),
            other => Self::at(keys, other),
        }
    }

    /// For `map_err`, where the settings stand under further `keys`.
    pub fn under(keys: &str) -> impl Fn(Self) -> Self + use<'_> {
        move |fault| Self { keys: [Self::at(keys, "").keys, fault.keys].concat(), ..fault }
    }
}

/// Reads a config. What `given` leaves out comes from `template`, but for [`UNSET`] sizes and the tables that have one.
///
/// # Errors
///
/// If a key is unknown, missing, or has a value of the wrong kind.
pub fn read<C: Serialize + DeserializeOwned>(given: &Value, template: Option<C>) -> Result<C, Fault> {
    let json = |config: &C| serde_json::to_value(config).map_err(|cause| Fault::at("", cause));
    let mut whole = given.clone();
    if let Some(template) = &template {
        // First, since a misspelt key also leaves one missing.
        check_keys(given, &json(template)?)?;
        fill(&mut whole, &json(template)?);
    }
    let config = serde_path_to_error::deserialize(&whole).map_err(|cause| {
        Fault::at(&cause.path().to_string().replace(['[', ']'], "."), format!("{}; correct it", cause.inner()))
    })?;
    check_keys(given, &json(&config)?).map(|()| config)
}

fn fill(given: &mut Value, template: &Value) {
    let (Value::Object(given), Value::Object(template)) = (given, template) else { return };
    for (key, default) in template {
        match given.get_mut(key) {
            Some(own) => fill(own, default),
            None if is_unset(default) => {}
            None => drop(given.insert(key.clone(), default.clone())),
        }
    }
}

fn is_unset(value: &Value) -> bool {
    *value == UNSET || value.as_object().is_some_and(|table| table.values().any(is_unset))
}

/// The keys, joined by dots, of the first of the `stored` settings that is now otherwise. One that was not stored may be anything.
pub fn first_difference(stored: &Value, now: &Value) -> Option<String> {
    let under = |key: &dyn ToString, stored, now| {
        first_difference(stored, now).map(|rest| format!("{}.{rest}", key.to_string()).trim_end_matches('.').into())
    };
    match (stored, now) {
        (Value::Object(stored), Value::Object(_)) => stored.iter().find_map(|(key, own)| under(key, own, &now[key])),
        (Value::Array(stored), Value::Array(now)) if stored.len() == now.len() => {
            stored.iter().zip(now).enumerate().find_map(|(number, (own, now))| under(&number, own, now))
        }
        // Parsing may have changed a number's last digit.
        (Value::Number(stored), Value::Number(now)) if stored.is_f64() || now.is_f64() => {
            (stored.as_f64().map(|it| it as f32) != now.as_f64().map(|it| it as f32)).then(String::new)
        }
        _ => (stored != now).then(String::new),
    }
}

fn check_keys(given: &Value, known: &Value) -> Result<(), Fault> {
    match (given, known) {
        (Value::Array(given), Value::Array(known)) => (given.iter().zip(known).enumerate())
            .try_for_each(|(number, (own, known))| check_keys(own, known).map_err(Fault::under(&number.to_string()))),
        (Value::Object(given), Value::Object(known)) => given.iter().try_for_each(|(key, own)| match known.get(key) {
            Some(known) => check_keys(own, known).map_err(Fault::under(key)),
            None => {
                let known = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                Err(Fault { keys: vec![key.clone()], problem: format!("is not a setting; those here are: {known}") })
            }
        }),
        _ => Ok(()),
    }
}
