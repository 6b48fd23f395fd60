//! A block that keeps only its inputs, and is run again in the backward pass.

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Gradients, Tensor};

use super::{Block, Context};
use crate::ops::Rotation;
use crate::ops::derivative::{AnyRank, with_derivative};
use crate::{Mask, Tokens, Training};

/// More than a block with cross-attention and LoRA has.
const MOST_INPUTS: usize = 64;

/// A [`Context`] that can outlive its pass.
struct Kept {
    mask: Mask,
    memory: Option<Tokens>,
    read: Option<Vec<usize>>,
    rotation: Option<Rotation>,
}

/// The block's input, the memory's values, and the positions of both.
type Inputs = [Option<Tensor<3>>; 4];

impl Kept {
    fn run(&self, block: &Block, [x, memory, positions, memory_positions]: &Inputs) -> Tensor<3> {
        let memory = self.memory.clone().zip(memory.clone()).map(|(tokens, values)| tokens.map(|_| values));
        let context = Context {
            mask: &self.mask,
            memory: memory.as_ref(),
            positions: positions.as_ref(),
            memory_positions: memory_positions.as_ref(),
            read: self.read.as_deref(),
            rotation: self.rotation.as_ref(),
        };
        block.transform(x.clone().expect("there is an input"), &context, None)
    }
}

/// `None` where burn cannot be given such a step.
pub(super) fn recomputing(block: &Block, x: &Tensor<3>, context: &Context) -> Option<Tensor<3>> {
    let inputs: Inputs = [
        Some(x.clone()),
        context.memory.map(Tokens::values),
        context.positions.cloned(),
        context.memory_positions.cloned(),
    ];
    let mut parents: Vec<_> = inputs.iter().flatten().map(|input| input.clone().into_dispatch()).collect();
    parents.extend(trained(block, None).into_iter().flatten());

    // Nothing that is kept may hold on to the outer graph, which is locked while this step runs.
    let (plain, inputs) = (block.valid(), inputs.map(|input| input.map(Tensor::without_autodiff)));
    let kept = Kept {
        mask: context.mask.clone(),
        memory: context.memory.map(|memory| memory.clone().map(Tensor::without_autodiff)),
        read: context.read.map(Into::into),
        rotation: context.rotation.map(Rotation::without_autodiff),
    };
    let (training, y) = (Training::current(), kept.run(&plain, &inputs));
    with_derivative::<MOST_INPUTS, 3>(parents, y, move |gradient, wanted| {
        let (block, mut wanted) = (plain.train(), wanted.iter());
        let inputs = inputs.map(|input| input.map(|it| it.autodiff().set_require_grad(wanted.next() == Some(&true))));
        let gradients = (training.run(|| kept.run(&block, &inputs)) * gradient).sum().backward();
        let of_inputs = inputs.into_iter().flatten().map(|input| {
            let of_input = || input.grad(&gradients).unwrap_or_else(|| input.zeros_like().without_autodiff());
            input.is_require_grad().then(|| of_input().into_dispatch())
        });
        of_inputs.chain(trained(&block, Some(&gradients))).collect()
    })
}

/// Each trained parameter, or else its part of `gradients`.
fn trained(block: &Block, gradients: Option<&Gradients>) -> Vec<Option<AnyRank>> {
    struct Lister<'a>(Option<&'a Gradients>, Vec<Option<AnyRank>>);

    impl ModuleVisitor for Lister<'_> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let values = param.val();
            if values.is_require_grad() {
                self.1.push(self.0.map_or(Some(values.clone()), |it| values.grad(it)).map(Tensor::into_dispatch));
            }
        }
    }

    let mut lister = Lister(gradients, Vec::new());
    block.visit(&mut lister);
    lister.1
}
