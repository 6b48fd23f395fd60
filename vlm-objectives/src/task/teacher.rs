//! A moving average of a model, which gets no gradients.

use burn::module::{Module, ModuleMapper, Param, ParamId};
use burn::tensor::Tensor;
use vlm_core::{parameters, replace_parameters};

/// Its parameters have ids of their own, or an optimiser would step them too.
pub(super) fn copy_of<M: Module>(model: &M) -> M {
    struct Renamer;

    impl ModuleMapper for Renamer {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            Param::initialized(ParamId::new(), param.val()).set_require_grad(false)
        }
    }

    model.valid().materialize().map(&mut Renamer)
}

pub(super) fn follow<M: Module>(teacher: M, model: &M, momentum: f32) -> M {
    let mut targets = parameters(&model.valid().materialize(), None).into_iter();
    // In this form, a frozen weight stays exactly as it is.
    replace_parameters(teacher, |own| {
        Some((targets.next()?.values - own.values.clone()) * (1.0 - momentum) + own.values)
    })
}
