use burn::config::Config;
use burn::tensor::Tensor;
use vlm_core::Selection;
use vlm_core::ops::cosines;

/// Optimal transport between uniform masses, by the inexact proximal point method.
#[derive(Config, Debug, Copy)]
pub struct Ipot {
    /// More of them come closer to the exact plan.
    #[config(default = 50)]
    pub iterations: usize,
    /// The weight of staying near the last plan.
    #[config(default = 0.5)]
    pub proximity: f32,
}

impl Ipot {
    /// The cost of moving each row's chosen words to its chosen regions, at 1 − cosine for each unit.
    /// It is 0 where either side is empty. Gradients pass through the costs, and not through the plan.
    ///
    /// # Shapes
    ///
    /// - `words`: `[batch, n, width]`
    /// - `regions`: `[batch, m, width]`
    /// - result: `[batch]`
    pub fn distances(&self, words: (Tensor<3>, &Selection), regions: (Tensor<3>, &Selection)) -> Tensor<1> {
        let costs = -cosines(words.0, regions.0) + 1.0;
        (self.plan(costs.clone(), words.1, regions.1) * costs).sum_dims_squeeze(&[1, 2])
    }

    /// The plan for `costs` of shape `[batch, n, m]`, between the chosen `sources` and `targets`; zero elsewhere.
    pub fn plan(&self, costs: Tensor<3>, sources: &Selection, targets: &Selection) -> Tensor<3> {
        let costs = costs.without_autodiff();
        let device = costs.device();
        let allowed = sources.to_tensor(&device).float().unsqueeze_dim::<3>(2)
            * targets.to_tensor(&device).float().unsqueeze_dim(1);
        // Each side's mass, and a 1 wherever there is none, which keeps its divisions finite.
        let [(source_mass, no_source), (target_mass, no_target)] = [(2, 1), (1, 2)].map(|(other, own)| {
            let is_used = allowed.clone().max_dim(other);
            (is_used.clone() / is_used.clone().sum_dim(own).clamp_min(1.0), -is_used + 1.0)
        });
        let kernel = (costs / -self.proximity).exp() * allowed.clone();
        let (mut plan, mut source_scale) = (allowed, source_mass.clone());
        for _ in 0..self.iterations {
            let proposal = kernel.clone() * plan;
            let target_scale = target_mass.clone() / ((proposal.clone() * source_scale).sum_dim(1) + no_target.clone());
            let proposal = proposal * target_scale;
            source_scale = source_mass.clone() / (proposal.clone().sum_dim(2) + no_source.clone());
            plan = proposal * source_scale.clone();
        }
        plan
    }
}
