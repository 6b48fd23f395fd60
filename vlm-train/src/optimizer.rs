use std::collections::BTreeMap;

use burn::module::{Module, ParamGroup};
use burn::optim::AdamState;
use vlm_core::{AdamW, GradientSums, Parameter, replace_parameters};

use crate::TrainConfig;
use crate::groups::matching;

/// AdamW over a whole model. Its state goes by each parameter's path, which a restart keeps, where burn's goes by ids, which it does not.
pub(crate) struct Optimizer {
    /// The members of each of the config's groups.
    groups: Vec<ParamGroup>,
    pub moments: BTreeMap<String, AdamState<1>>,
}

impl Optimizer {
    pub fn new(config: &TrainConfig) -> Self {
        Self { groups: config.groups.iter().map(|it| matching(&[&it.parameters])).collect(), moments: BTreeMap::new() }
    }

    /// The step after `done` others, along `scale` times the gradients. A parameter that has none stays as it is.
    pub fn step<M: Module>(
        &mut self,
        model: M,
        mut gradients: GradientSums,
        scale: f32,
        config: &TrainConfig,
        done: usize,
    ) -> M {
        replace_parameters(model, |Parameter { path, id, shape, values, .. }| {
            let gradient = gradients.remove(id)?;
            let own = config.groups.iter().zip(&self.groups).filter(|(_, members)| members.matches(&id, Some(&path)));
            let rate =
                own.clone().filter_map(|(group, _)| group.learning_rate).next_back().unwrap_or(config.learning_rate);
            let decay = own.filter_map(|(group, _)| group.weight_decay).next_back().unwrap_or(config.weight_decay);
            let adam =
                AdamW { betas: config.betas, epsilon: 1e-8, weight_decay: if shape.len() > 1 { decay } else { 0.0 } };
            let (values, moments) =
                adam.scaled_step(rate * config.schedule(done), values, gradient, scale, self.moments.remove(&path));
            self.moments.insert(path, moments);
            Some(values)
        })
    }
}
