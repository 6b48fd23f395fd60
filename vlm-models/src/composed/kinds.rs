use std::collections::BTreeMap;

use serde_json::Value;
use vlm_core::settings::{self, Fault};
use vlm_core::{Error, Init, PartConfig, Result, Spec};

/// For each kind of part in one role, what builds a `T` from its spec and an `A`.
pub(super) struct Kinds<A, T>(BTreeMap<&'static str, Kind<A, T>>);

type Builder<A, T> = Box<dyn Fn(&Spec, A, &Kinds<A, T>, &mut Init) -> Result<T> + Send + Sync>;

struct Kind<A, T> {
    build: Builder<A, T>,
    /// From the settings that a user wrote to all of them.
    complete: fn(&Value) -> Result<Value, Fault>,
    wraps: bool,
}

fn complete<C: PartConfig>(given: &Value) -> Result<Value, Fault> {
    serde_json::to_value(settings::read(given, C::template())?).map_err(|cause| Fault::at("", cause))
}

impl<A, T> Default for Kinds<A, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<A: 'static, T: 'static> Kinds<A, T> {
    pub fn add<C: PartConfig>(&mut self, build: impl Fn(C, A, &mut Init) -> Result<T> + Send + Sync + 'static) {
        let build: Builder<A, T> = Box::new(move |spec, argument, _, init| build(spec.config()?, argument, init));
        self.0.insert(C::KIND, Kind { build, complete: complete::<C>, wraps: false });
    }

    pub fn add_around<C: PartConfig>(&mut self, build: impl Fn(C, T, &mut Init) -> Result<T> + Send + Sync + 'static) {
        let around = move |spec: &Spec, argument, kinds: &Self, init: &mut Init| {
            let inner = spec.inner.as_ref().ok_or(Error::Config { field: "inner", problem: "is missing".into() })?;
            build(spec.config()?, kinds.build(inner, argument, init)?, init)
        };
        self.0.insert(C::KIND, Kind { build: Box::new(around), complete: complete::<C>, wraps: true });
    }

    pub fn build(&self, spec: &Spec, argument: A, init: &mut Init) -> Result<T> {
        let kind =
            self.find(&spec.kind).map_err(|problem| Error::Refused(format!("{problem}; add it to the `Registry`")))?;
        (kind.build)(spec, argument, self, init)
    }

    /// From a recipe's table: its `kind`, its settings, and the `inner` part that it wraps.
    pub fn spec(&self, table: &Value) -> Result<Spec, Fault> {
        let mut settings = table.as_object().cloned().ok_or_else(|| Fault::at("", "must be a table"))?;
        let Some(Value::String(name)) = settings.remove("kind") else {
            return Err(Fault::at("", format!("needs a `kind`, which is one of {}", self.names())));
        };
        let kind = self.find(&name).map_err(|problem| Fault::at("kind", problem))?;
        let inner = kind.wraps.then(|| match settings.remove("inner") {
            Some(inner) => self.spec(&inner).map(Box::new).map_err(Fault::under("inner")),
            None => Err(Fault::at("", "wraps another part; describe that as `inner`")),
        });
        Ok(Spec { inner: inner.transpose()?, settings: (kind.complete)(&settings.into())?, kind: name })
    }

    fn find(&self, name: &str) -> Result<&Kind<A, T>, String> {
        self.0.get(name).ok_or_else(|| format!("the kind {name:?} is not one of {}", self.names()))
    }

    fn names(&self) -> String {
        self.0.keys().copied().collect::<Vec<_>>().join(", ")
    }
}
