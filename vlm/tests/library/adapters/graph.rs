//! GraphAdapter's closed form against the graphs themselves.

use vlm::adapters::*;
use vlm::burn::module::ModuleMapper;
use vlm::compose::*;
use vlm::core::ops::unit_length;
use vlm::core::{indices, parameters};

use crate::common::assert_mentions;
use crate::reference::{assert_close, values};

/// Replaces each parameter, given its shape.
struct Set<F>(F);

impl<F: FnMut(Vec<usize>) -> Tensor<2>> ModuleMapper for Set<F> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|old| (self.0)(old.dims().into()).reshape(old.dims()).detach().require_grad())
    }
}

/// One class's output from one graph, built whole with the query as node 0.
fn through_graph(config: &GraphAdapterConfig, query: Tensor<2>, nodes: Tensor<2>, weight: Tensor<2>) -> Tensor<2> {
    let x = Tensor::cat(vec![query, nodes], 0);
    let cosines = unit_length(x.clone()).matmul(unit_length(x.clone()).transpose());
    let edges = if config.clip_edges { cosines.clamp_min(0.0) } else { cosines };
    let looped = edges.clone() + Tensor::eye(x.dims()[0], &x.device());
    let scale = looped.clone().sum_dim(1).sqrt().recip();
    let edges = if config.self_loops { looped } else { edges };
    (edges * scale.clone() * scale.transpose()).matmul(x).matmul(weight).narrow(0, 0, 1)
}

#[test]
fn the_closed_form_equals_explicit_graphs_in_value_and_gradient() {
    let (device, [classes, width]) = (Device::flex().autodiff(), [7, 5]);
    let init = &mut Init::new(&device, 0);
    let [prompts, pictures, probe] =
        [(); 3].map(|()| init.random([classes, width], 1.0).val().without_autodiff() + 0.9);
    assert!(prompts.clone().matmul(pictures.clone().transpose()).min().into_scalar::<f32>() < 0.0);
    for (bits, groups) in (0..8).flat_map(|bits| [1, 4].map(|groups| (bits, groups))) {
        let config = GraphAdapterConfig::new()
            .with_clip_edges(bits & 1 > 0)
            .with_self_loops(bits & 2 > 0)
            .with_bias(bits & 4 > 0)
            .with_groups(groups);
        let mut leaves = Vec::new();
        let adapter =
            config.init(prompts.clone(), pictures.clone(), init).unwrap().map(&mut Set(|shape: Vec<usize>| {
                leaves.push(init.random([shape[0], shape[1]], 0.3).val());
                leaves[leaves.len() - 1].clone()
            }));
        assert_eq!(adapter.num_params(), 2 * (width * width + usize::from(config.bias) * classes * width));

        let branch = |nodes: &Tensor<2>, leaves: &[Tensor<2>]| {
            let of_group = |group| {
                let nodes = nodes.clone().select(0, indices((group..classes).step_by(groups), &device));
                let rows = prompts
                    .clone()
                    .iter_dim(0)
                    .map(|query| through_graph(&config, query, nodes.clone(), leaves[0].clone()));
                leaves[1..].iter().cloned().fold(Tensor::cat(rows.collect(), 0), Tensor::add).tanh()
            };
            (0..groups).map(of_group).reduce(Tensor::add).unwrap() / groups as f32
        };
        let (textual, visual) = leaves.split_at(leaves.len() / 2);
        let explicit =
            prompts.clone() * 0.6 + (branch(&prompts, textual) * 0.7 + branch(&pictures, visual) * 0.3) * 0.4;
        assert_close("the classes", &values(adapter.forward()), &values(explicit.clone()));

        let [ours, theirs] = [adapter.forward(), explicit].map(|classes| (classes * probe.clone()).sum().backward());
        for (parameter, leaf) in parameters(&adapter, Some(&ours)).into_iter().zip(leaves) {
            assert_close(&parameter.path, &values(parameter.gradient.unwrap()), &values(leaf.grad(&theirs).unwrap()));
        }
    }
}

#[test]
fn messages_have_the_values_worked_by_hand() {
    let device = Device::flex().autodiff();
    let visual_alone = GraphAdapterConfig::new().with_residual_weight(0.0).with_textual_weight(0.0).with_bias(false);
    for (nodes, self_loops, expected) in [
        ([[3.0, 4.0], [0.0, 2.0]], true, [1.374636, 0.807207]),
        ([[3.0, 4.0], [0.0, 2.0]], false, [0.990021, 0.807207]),
        ([[3.0, 4.0], [-1.0, 0.0]], true, [1.461538, 0.923077]),
    ] {
        let config = visual_alone.clone().with_self_loops(self_loops);
        let adapter =
            config.init(Tensor::eye(2, &device), Tensor::from_floats(nodes, &device), &mut Init::new(&device, 0));
        let adapter = adapter.unwrap().map(&mut Set(|_| Tensor::eye(2, &device)));
        assert_close("the message", &values(adapter.forward().narrow(0, 0, 1).atanh()), &expected);
    }
}

#[test]
fn signed_edges_that_leave_no_degree_are_refused() {
    let device = Device::flex();
    let (prompts, pictures) = (Tensor::from_floats([[1.0]; 3], &device), Tensor::from_floats([[-1.0]; 3], &device));
    let init = |config: GraphAdapterConfig| config.init(prompts.clone(), pictures.clone(), &mut Init::new(&device, 0));
    assert_mentions(init(GraphAdapterConfig::published()), &["`clip_edges`"]);
    assert_mentions(init(GraphAdapterConfig::released()), &["`groups` is 4", "1 to 3"]);
    init(GraphAdapterConfig::new()).unwrap();
}
