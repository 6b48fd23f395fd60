use serde::{Deserialize, Serialize};
use vlm_core::{PartConfig, Spec};
use vlm_objectives::{Mixing, WeightedSpec};

/// A whole model as settings, which [`Registry::assemble`](super::Registry::assemble) builds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Design {
    /// The vision encoder.
    pub vision: Spec,
    /// The text encoder.
    pub text: Spec,
    /// The fusion.
    pub fusion: Spec,
    /// The objectives.
    pub objectives: Vec<WeightedSpec>,
    /// How a step uses them. It is not saved with a model.
    #[serde(skip)]
    pub mixing: Mixing,
}

impl Design {
    /// With no objective yet.
    pub fn new(vision: Spec, text: Spec, fusion: Spec) -> Self {
        Self { vision, text, fusion, objectives: Vec::new(), mixing: Mixing::Summed }
    }

    /// Adds an objective.
    ///
    /// # Panics
    ///
    /// If its config cannot be written as JSON.
    #[must_use]
    pub fn with(mut self, weight: f32, objective: impl PartConfig) -> Self {
        self.objectives.push(WeightedSpec { weight, spec: spec(objective) });
        self
    }
}

/// For a built-in kind.
pub(crate) fn spec(config: impl PartConfig) -> Spec {
    Spec::of(&config).expect("the config is plain data")
}

/// For a built-in kind that wraps another.
pub(crate) fn around(config: impl PartConfig, inner: impl PartConfig) -> Spec {
    Spec { inner: Some(spec(inner).into()), ..spec(config) }
}
