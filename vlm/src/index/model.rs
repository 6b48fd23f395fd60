use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use serde::{Deserialize, Serialize};
use vlm_index::{Store, Transaction};
use vlm_models::Identity;

use super::origin::to_json;
use crate::{DEFAULT_MODEL, Embedder, Error, LoadOptions, Result, Towers};

/// What an index stores of its model.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    pictures: Identity,
    /// A hash of the tower for texts, by which a search can check its model without loading the other.
    text_weights: String,
}

/// An index's model, a tower at a time.
#[derive(Debug)]
pub(super) struct Models {
    options: LoadOptions,
    /// Where the caller says that it is.
    name: Option<PathBuf>,
    loading: Mutex<()>,
    images: OnceLock<(Embedder, Record)>,
    /// With its weights' hash.
    texts: OnceLock<(Embedder, String)>,
}

impl Models {
    pub fn new(options: LoadOptions) -> Self {
        Self { options, name: None, loading: Mutex::default(), images: OnceLock::new(), texts: OnceLock::new() }
    }

    pub fn named(self, name: PathBuf) -> Self {
        Self { name: Some(name), ..Self::new(self.options) }
    }

    pub fn is_loaded(&self, towers: Towers) -> bool {
        if towers == Towers::Text { self.texts.get().is_some() } else { self.images.get().is_some() }
    }

    /// Whether the caller has named a model that is not known, by its name alone, to be the recorded one.
    pub fn is_in_doubt(&self, store: &Store) -> Result<bool> {
        let Some((name, Record { pictures, .. })) = self.name.as_ref().zip(parse(store.model()?, store)?) else {
            return Ok(false);
        };
        let name = name.canonicalize().unwrap_or_else(|_| name.clone());
        Ok(name != Path::new(&pictures.name)
            && pictures.name.split_once('@').is_none_or(|(unpinned, _)| name != Path::new(unpinned)))
    }

    /// It is checked each time, since another writer may have been the first to record its model.
    pub fn get(&self, towers: Towers, store: &Store) -> Result<Embedder> {
        let recorded = parse(store.model()?, store)?;
        if !self.is_loaded(towers) {
            self.load(towers, recorded.as_ref(), store)?;
        }
        let (model, difference) = match (towers, self.texts.get(), self.images.get()) {
            (Towers::Text, Some((model, weights)), _) => {
                (model, recorded.as_ref().filter(|it| it.text_weights != *weights).map(|_| "weights"))
            }
            (_, _, Some((model, own))) => (model, recorded.as_ref().and_then(|it| it.difference(own))),
            _ => unreachable!("the tower has been loaded"),
        };
        recorded
            .zip(difference)
            .map_or(Ok(model.clone()), |(recorded, difference)| Err(refusal(store, &recorded, model, difference)))
    }

    /// Notes the model that has embedded what `transaction` is about to write.
    pub fn record(&self, transaction: &Transaction, store: &Store) -> Result<()> {
        let Some((model, own)) = self.images.get() else { return Ok(()) };
        match parse(transaction.model()?, store)?.map(|recorded| (recorded.difference(own), recorded)) {
            Some((Some(difference), recorded)) => Err(refusal(store, &recorded, model, difference)),
            Some((None, recorded)) if recorded.pictures.name == own.pictures.name => Ok(()),
            _ => Ok(transaction.set_model(&to_json(own))?),
        }
    }

    fn load(&self, towers: Towers, recorded: Option<&Record>, store: &Store) -> Result<()> {
        let _loading = self.loading.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_loaded(towers) {
            return Ok(());
        }
        let recorded = recorded.map(|record| record.pictures.name.as_str());
        let name = self.name.as_deref().unwrap_or(Path::new(recorded.unwrap_or(DEFAULT_MODEL)));
        let model = self.options.clone().towers(towers).load(name).map_err(|error| match (error, recorded) {
            (Error::Model(cause), Some(name)) if self.name.is_none() => {
                fault(store, format!("was built with {name}; if that model has moved, name its new place ({cause})"))
            }
            (other, _) => other,
        })?;
        let text_weights = model.engine.workers.run(|| model.pretrained().text_fingerprint())?;
        if towers == Towers::Text {
            self.texts.get_or_init(|| (model, text_weights));
        } else {
            let pictures = Identity { name: model.pretrained().pinned_name().into(), ..model.identity()? };
            self.images.get_or_init(|| (model, Record { pictures, text_weights }));
        }
        Ok(())
    }
}

impl Record {
    fn difference(&self, other: &Self) -> Option<&'static str> {
        self.pictures.difference(&other.pictures).or((self.text_weights != other.text_weights).then_some("weights"))
    }
}

fn parse(stored: Option<String>, store: &Store) -> Result<Option<Record>> {
    let record = stored.as_deref().map(serde_json::from_str).transpose();
    record.map_err(|cause| {
        fault(store, format!("its record of the model is damaged ({cause}); delete it, and index again"))
    })
}

fn refusal(store: &Store, recorded: &Record, model: &Embedder, difference: &str) -> Error {
    let (due, given) = (&recorded.pictures.name, model.pretrained().pinned_name());
    fault(
        store,
        format!(
            "was built with {due}, and the model in use, {given}, has other {difference}; use the model as it was then, or make a new index"
        ),
    )
}

fn fault(store: &Store, problem: String) -> Error {
    vlm_index::Error::in_store(store.path(), problem).into()
}
