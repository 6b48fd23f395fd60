use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// Reads the settings `given` in `path`, taking from `defaults` those that are left out or null.
pub(crate) fn with_defaults<T: DeserializeOwned>(path: &Path, mut defaults: Value, given: &Value) -> Result<T> {
    if !given.is_object() && !given.is_null() {
        return Err(Error::settings(path)(format!("{given} stands where an object of settings belongs")));
    }
    // One at a time, so that an error can name its key.
    for (key, value) in given.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        defaults[key] = value.clone();
        T::deserialize(&defaults).map_err(|cause| Error::settings(path)(format!("`{key}` is invalid: {cause}")))?;
    }
    T::deserialize(&defaults).map_err(Error::settings(path))
}
