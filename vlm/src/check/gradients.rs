use std::collections::HashSet;

use burn::module::{Module, ModuleMapper, Param, ParamId};
use burn::tensor::{Tensor, TensorData};
use vlm_core::{Model, Parameter, Part, Rng, Trainable, is_rounded, parameters};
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
    /// Those of the other trainable parameters.
    pub unused: Vec<String>,
}

/// Checks that each objective's loss is finite, and gives a finite gradient to every parameter that it uses.
///
/// A parameter counts as used if nudging it moves that loss, so a gradient that is cut on its way is found.
///
/// # Errors
///
/// If not, or the task does not take the samples.
pub fn gradients<M: Model + Part>(task: &Task<M>, samples: &[Sample]) -> Result<GradientReport> {
    if is_rounded(task) {
        return Err(vlm_train::Error::Rounded.into());
    }
    let task = task.clone().train();
    let batch = Sample::stack(samples, &task.model().token_embeddings().device())?;
    // Each pass gets a copy, since in training it leaves proposals in the statistics.
    let losses = |task: Task<M>| task.losses(&batch, &mut vlm_train::TrainConfig::new(1).rng_for(1));
    let all = losses(task.clone())?;

    let mut trained = HashSet::new();
    for (index, term) in all.terms().iter().enumerate() {
        let loss = |task| Ok(losses(task)?.terms()[index].loss.mean.value());
        let check =
            trained_by(&task, loss).map_err(|error| Error::Check(format!("the objective `{}`: {error}", term.name)));
        trained.extend(check?);
    }
    let trainable = parameters(&task, None).into_iter().filter(|it| it.is_trainable).map(|it| it.path);
    let (trained, unused) = trainable.partition(|path| trained.contains(path));
    let mut report = vlm_train::Report::default();
    report.add(&all);
    Ok(GradientReport { loss: report.total() as f32, trained, unused })
}

/// The paths of the parameters to which one loss gives a gradient that is not zero.
fn trained_by<M: Module>(module: &M, loss_of: impl Fn(M) -> Result<Tensor<1>>) -> Result<Vec<String>> {
    let tensor = loss_of(module.clone())?;
    let loss: f32 = tensor.clone().into_scalar();
    if !loss.is_finite() {
        return Err(Error::Check(format!("its loss is {loss}")));
    }
    let (mut trained, mut without) = (Vec::new(), Vec::new());
    let gradients = tensor.is_tracked().then(|| tensor.backward());
    for parameter in parameters(module, gradients.as_ref()).into_iter().filter(|parameter| parameter.is_trainable) {
        match parameter.gradient.clone().map(|gradient| gradient.abs().sum().into_scalar::<f32>()) {
            None => without.push(parameter),
            Some(size) if size.is_finite() => trained.extend((size > 0.0).then_some(parameter.path)),
            Some(_) => return Err(Error::Check(format!("the gradient of `{}` is not finite", parameter.path))),
        }
    }

    // A discrete choice, such as a hard negative, may flip on one side; a real dependence shows on both.
    let is_used = |suspects: &[Parameter]| -> Result<bool> {
        let moves = |size| -> Result<bool> {
            let nudged = module.clone().map(&mut Nudge { ids: suspects.iter().map(|it| it.id).collect(), size });
            Ok((loss_of(nudged)?.into_scalar::<f32>() - loss).abs() > 1e-6 * loss.abs())
        };
        Ok(!suspects.is_empty() && moves(NUDGE)? && moves(-NUDGE)?)
    };
    if is_used(&without)? {
        let path = &without.chunks(1).find(|one| is_used(one).unwrap_or(false)).unwrap_or(&without)[0].path;
        return Err(Error::Check(format!(
            "its loss depends on `{path}`, which gets no gradient; look for a `detach` after it"
        )));
    }
    Ok(trained)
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
