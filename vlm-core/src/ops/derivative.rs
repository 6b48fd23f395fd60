//! Puts an operation with a backward pass of its own into burn's graph.

use std::fmt;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::{Autodiff, Backend, DispatchKindConversion, DispatchTensor, Flex};
use burn::tensor::{GradientCheckpointingStrategy, Tensor};

/// A tensor of any rank.
pub(crate) type AnyRank = DispatchTensor;

/// From the output's gradient, and which inputs want theirs, to each input's. One that is wanted must be given, unless it is a parameter's.
type Derivative<const D: usize> = Box<dyn FnOnce(Tensor<D>, &[bool]) -> Vec<Option<AnyRank>> + Send>;

/// `output`, which was computed outside autodiff, as a function of at most `N` `inputs`. It is in autodiff if any of them is.
///
/// `None` on a backend that is not built in, or under burn's own checkpointing.
pub(crate) fn with_derivative<const N: usize, const D: usize>(
    inputs: Vec<AnyRank>,
    output: Tensor<D>,
    derivative: impl FnOnce(Tensor<D>, &[bool]) -> Vec<Option<AnyRank>> + Send + 'static,
) -> Option<Tensor<D>> {
    // The rank is never looked at.
    let inputs: Vec<Tensor<1>> = inputs.into_iter().map(Tensor::from_dispatch).collect();
    if inputs.iter().any(|it| it.gradient_checkpointing_strategy() == Some(GradientCheckpointingStrategy::Balanced)) {
        return None;
    }
    if !inputs.iter().any(Tensor::is_tracked) {
        return Some(if inputs.iter().any(Tensor::is_autodiff) { output.autodiff() } else { output });
    }
    let step = Step(Box::new(derivative));
    #[cfg(any(feature = "cuda", feature = "wgpu-untuned"))]
    if output.clone().try_into_primitive::<burn::backend::Cube>().is_ok() {
        return step.record::<burn::backend::Cube, N>(inputs, output);
    }
    #[cfg(feature = "ndarray")]
    #[allow(deprecated, reason = "it is offered as long as burn has it")]
    if output.clone().try_into_primitive::<burn::backend::NdArray>().is_ok() {
        return step.record::<burn::backend::NdArray, N>(inputs, output);
    }
    step.record::<Flex, N>(inputs, output)
}

struct Step<const D: usize>(Derivative<D>);

impl<const D: usize> Step<D> {
    fn record<B: Backend, const N: usize>(self, inputs: Vec<Tensor<1>>, output: Tensor<D>) -> Option<Tensor<D>>
    where
        DispatchTensor: DispatchKindConversion<B> + DispatchKindConversion<Autodiff<B>>,
    {
        let nodes = inputs.into_iter().map(|input| input.autodiff().try_into_primitive::<Autodiff<B>>().ok());
        let nodes = nodes.collect::<Option<Vec<_>>>().filter(|nodes| nodes.len() <= N)?;
        // burn wants a fixed number of parents. The first stands in for those that are lacking, and gets nothing as such.
        let parents = std::array::from_fn(|index| nodes.get(index).unwrap_or(&nodes[0]).node());
        let prepared = <Self as Backward<B, N>>::prepare::<NoCheckpointing>(self, parents).compute_bound();
        Some(Tensor::from_primitive::<Autodiff<B>>(prepared.stateless(output.try_into_primitive::<B>().ok()?)))
    }
}

impl<B: Backend, const N: usize, const D: usize> Backward<B, N> for Step<D>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let wanted = ops.parents.each_ref().map(Option::is_some);
        let given = self.0(Tensor::from_primitive::<B>(gradients.consume::<B>(&ops.node)), &wanted);
        for (parent, gradient) in ops.parents.into_iter().zip(given).filter_map(|(parent, it)| parent.zip(it)) {
            let gradient = Tensor::<1>::from_dispatch(gradient).try_into_primitive::<B>();
            gradients.register::<B>(parent.id, gradient.expect("a gradient is on its input's backend"));
        }
    }
}

impl<const D: usize> fmt::Debug for Step<D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Step")
    }
}
