use burn::module::{Module, ModuleMapper, Param, ParamId};
use burn::tensor::{Tensor, TensorData};
use vlm_core::{Batch, Model, Parameter, Part, Rng, Trainable, parameters};
use vlm_data::Sample;
use vlm_objectives::Task;

use crate::{Error, Result};

const NUDGE: f32 = 1e-3;

/// What [`gradients`] found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct GradientReport {
    /// The total loss.
    pub loss: f32,
    /// The paths of the parameters whose gradient is not zero.
    pub trained: Vec<String>,
    /// Those of the trainable parameters that the loss does not depend on.
    pub unused: Vec<String>,
}

/// Checks that the loss is finite, and that every parameter that it uses gets a finite gradient.
///
/// A parameter counts as used if nudging it moves the loss, so a gradient that is cut on its way is found.
///
/// # Errors
///
/// If not, or the task does not take the samples.
pub fn gradients<M: Model + Part>(task: &Task<M>, samples: &[Sample]) -> Result<GradientReport> {
    let task = task.clone().train();
    let batch = Sample::stack(samples, &task.model().token_embeddings().device())?;
    let total = total_loss(task.clone(), &batch)?;
    let loss: f32 = total.clone().into_scalar();
    if !loss.is_finite() {
        return Err(Error::Check(format!("the loss is {loss}")));
    }

    let (mut trained, mut without) = (Vec::new(), Vec::new());
    let gradients = total.is_tracked().then(|| total.backward());
    for parameter in parameters(&task, gradients.as_ref()).into_iter().filter(|parameter| parameter.is_trainable) {
        match parameter.gradient.clone().map(|gradient| gradient.abs().sum().into_scalar::<f32>()) {
            None => without.push(parameter),
            Some(size) if !size.is_finite() => {
                return Err(Error::Check(format!("the gradient of `{}` is not finite", parameter.path)));
            }
            Some(size) => trained.extend((size > 0.0).then_some(parameter.path)),
        }
    }

    // A discrete choice, such as a hard negative, may flip on one side; a real dependence shows on both.
    let is_used = |suspects: &[Parameter]| -> Result<bool> {
        let moves = |size| -> Result<bool> {
            let nudged = task.clone().map(&mut Nudge { ids: suspects.iter().map(|it| it.id).collect(), size });
            Ok((total_loss(nudged, &batch)?.into_scalar::<f32>() - loss).abs() > 1e-6 * loss.abs())
        };
        Ok(!suspects.is_empty() && moves(NUDGE)? && moves(-NUDGE)?)
    };
    if is_used(&without)? {
        let culprit = without.chunks(1).find(|one| is_used(one).unwrap_or(false)).unwrap_or(&without);
        let path = &culprit[0].path;
        return Err(Error::Check(format!(
            "the loss depends on `{path}`, which gets no gradient; look for a `detach` after it"
        )));
    }
    Ok(GradientReport { loss, trained, unused: without.into_iter().map(|parameter| parameter.path).collect() })
}

/// It takes a copy, since a pass in training leaves proposals in the statistics.
fn total_loss<M: Model + Part>(task: Task<M>, batch: &Batch) -> Result<Tensor<1>> {
    Ok(task.losses(batch, &mut Rng::with_seed(0))?.total())
}

struct Nudge {
    ids: Vec<ParamId>,
    size: f32,
}

impl ModuleMapper for Nudge {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let Some(seed) = self.ids.iter().position(|&id| id == param.id) else { return param };
        let mut rng = Rng::with_seed(seed as u64);
        param.map(|values| {
            let steps = (0..values.shape().num_elements()).map(|_| if rng.bool() { self.size } else { -self.size });
            values.clone() + Tensor::from_data(TensorData::new(steps.collect(), values.shape()), &values.device())
        })
    }
}
