mod step;
mod teacher;

use burn::module::Module;
use serde::{Deserialize, Serialize};
use vlm_core::layers::Similarity;
use vlm_core::{AnyObjective, Error, Init, Model, ObjectiveConfig, Part, Result, Rng, Spec, device_of};

use crate::{ContrastiveConfig, MomentumContrastiveConfig};

/// A model with the weighted objectives that train it. It is one burn module, heads included.
#[derive(Module, Debug)]
pub struct Task<M> {
    model: M,
    objectives: Vec<AnyObjective>,
    /// Only in training, and only if an objective asks for one.
    teacher: Option<M>,
    #[module(skip)]
    specs: Vec<WeightedSpec>,
    /// For the next head. The device is not kept, since the model may move.
    #[module(skip)]
    seeds: Rng,
    #[module(skip)]
    mixing: Mixing,
}

/// How a step of training uses a [`Task`]'s objectives. Evaluation always runs them all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mixing {
    /// All of them, times their weights.
    #[default]
    Summed,
    /// One of them, drawn by weight, as in UNITER.
    Sampled,
}

/// How one objective of a [`Task`] was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WeightedSpec {
    /// Its factor in the total loss.
    pub weight: f32,
    /// Its config.
    #[serde(rename = "objective")]
    pub spec: Spec,
}

impl<M: Model + Part> Task<M> {
    /// A task with no objective yet. Their heads will be seeded from `init`.
    pub fn new(model: M, init: &mut Init) -> Self {
        Self {
            model,
            objectives: Vec::new(),
            teacher: None,
            specs: Vec::new(),
            seeds: Rng::with_seed(init.seed()),
            mixing: Mixing::Summed,
        }
    }

    /// How a step uses the objectives.
    #[must_use]
    pub fn with_mixing(self, mixing: Mixing) -> Self {
        Self { mixing, ..self }
    }

    /// Adds an objective, with a head that is built to fit the model.
    ///
    /// # Errors
    ///
    /// If the objective refuses the model, or a setting is out of range.
    pub fn with<C: ObjectiveConfig>(mut self, weight: f32, config: C) -> Result<Self> {
        let mut build = || {
            Error::check_range("weight", weight, 0.0..=1e9)?;
            let spec =
                Spec::of(&config).ok_or_else(|| Error::Refused("its config cannot be written as JSON".into()))?;
            let device = device_of(&self.model).ok_or_else(|| Error::Refused("the model has no parameter".into()))?;
            Ok((config.init(&self.model.profile(), &mut Init::new(&device, self.seeds.u64(..)))?, spec))
        };
        let (objective, spec) = build().map_err(in_objective(C::KIND))?;
        self.objectives.push(AnyObjective::new(objective));
        self.specs.push(WeightedSpec { weight, spec });
        Ok(self)
    }

    /// Drops the objectives, with their heads, for whose name `keep` is false. It may also change their weights.
    #[must_use]
    pub fn retain(mut self, mut keep: impl FnMut(&str, &mut f32) -> bool) -> Self {
        let names: Vec<_> = (0..self.specs.len()).map(|index| self.name(index)).collect();
        let all = self.objectives.into_iter().zip(self.specs).zip(names);
        let kept = all.filter_map(|((objective, mut it), name)| keep(&name, &mut it.weight).then_some((objective, it)));
        (self.objectives, self.specs) = kept.unzip();
        self
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// The moving average of the model that training has kept, if an objective learns from one.
    pub fn teacher(&self) -> Option<&M> {
        self.teacher.as_ref()
    }

    /// Drops that. Further training starts a new one.
    #[must_use]
    pub fn without_teacher(self) -> Self {
        Self { teacher: None, ..self }
    }

    /// The model, without the heads.
    pub fn into_model(self) -> M {
        self.model
    }

    /// The first objective that was made from a `C`, to predict with its head.
    pub fn objective<C: ObjectiveConfig>(&self) -> Option<&C::Objective> {
        self.objectives::<C>().next()
    }

    /// Every objective that was made from a `C`, in order.
    pub fn objectives<C: ObjectiveConfig>(&self) -> impl Iterator<Item = &C::Objective> {
        let of_kind = self.objectives.iter().zip(&self.specs).filter(|(_, it)| it.spec.kind == C::KIND);
        of_kind.filter_map(|(objective, _)| objective.downcast_ref())
    }

    /// The scale and bias that its embeddings were trained with, if they were trained to be compared.
    pub fn similarity(&self) -> Option<&Similarity> {
        let plain = self.objective::<ContrastiveConfig>().map(|it| it.similarity());
        plain.or_else(|| self.objective::<MomentumContrastiveConfig>().map(|it| it.similarity()))
    }

    /// How each objective was made.
    pub fn specs(&self) -> &[WeightedSpec] {
        &self.specs
    }

    /// An objective's kind; numbered from 2, if an earlier one has the same.
    fn name(&self, index: usize) -> String {
        let kind = &self.specs[index].spec.kind;
        match self.specs[..index].iter().filter(|earlier| earlier.spec.kind == *kind).count() {
            0 => kind.clone(),
            earlier => format!("{kind}-{}", earlier + 1),
        }
    }
}

fn in_objective(name: &str) -> impl Fn(Error) -> Error + use<> {
    Error::in_part(format!("the objective `{name}`"))
}
