use burn::optim::{AdamState, AdaptiveMomentumState, Optimizer};
use burn::tensor::{Device, Tensor};
use vlm_kernels::AdamStep;

use crate::ops::cpu;

/// AdamW, as a burn optimiser. On the CPU it makes one pass over a parameter, where burn's own makes a dozen.
#[derive(Debug, Clone, Copy)]
pub struct AdamW {
    /// How much of the gradient's mean, and of its square's, a step keeps.
    pub betas: [f32; 2],
    /// The floor under the size of a gradient.
    pub epsilon: f32,
    /// The share of a value that is lost in a step, for a learning rate of 1.
    pub weight_decay: f32,
}

impl Optimizer for AdamW {
    type State<const D: usize> = AdamState<D>;

    fn step<const D: usize>(
        &self,
        rate: f64,
        value: Tensor<D>,
        gradient: Tensor<D>,
        state: Option<AdamState<D>>,
    ) -> (Tensor<D>, Option<AdamState<D>>) {
        let (value, state) = self.scaled_step(rate, value, gradient, 1.0, state);
        (value, Some(state))
    }

    fn to_device<const D: usize>(state: AdamState<D>, device: &Device) -> AdamState<D> {
        AdamState::new(state.momentum.to_device(device))
    }
}

impl AdamW {
    /// A step for `scale` times the gradient, which is clipped in the same pass.
    pub fn scaled_step<const D: usize>(
        &self,
        rate: f64,
        value: Tensor<D>,
        gradient: Tensor<D>,
        scale: f32,
        state: Option<AdamState<D>>,
    ) -> (Tensor<D>, AdamState<D>) {
        let (time, mean, square) = match state {
            Some(AdamState { momentum }) => (momentum.time + 1, momentum.moment_1, momentum.moment_2),
            None => (1, gradient.zeros_like(), gradient.zeros_like()),
        };
        let [mean_share, square_share] = self.betas.map(|beta| 1.0 - f64::from(beta).powf(time as f64));
        let step = AdamStep {
            betas: self.betas,
            rate: (rate * square_share.sqrt() / mean_share) as f32,
            epsilon: self.epsilon * square_share.sqrt() as f32,
            kept: 1.0 - rate as f32 * self.weight_decay,
            scale,
        };
        let [value, mean, square] = cpu::adam(step, [&value, &mean, &square], &gradient).unwrap_or_else(|| {
            let gradient = gradient * scale;
            let mean = mean * step.betas[0] + gradient.clone() * (1.0 - step.betas[0]);
            let square = square * step.betas[1] + gradient.square() * (1.0 - step.betas[1]);
            [value * step.kept - mean.clone() * step.rate / (square.clone().sqrt() + step.epsilon), mean, square]
        });
        (value, AdamState::new(AdaptiveMomentumState::new(time, mean, square)))
    }
}

/// The factor on a learning rate once `done` of `steps` are done: half a cosine, from 1 down to 0.
pub fn cosine_decay(done: usize, steps: usize) -> f64 {
    (1.0 + (std::f64::consts::PI * (done as f64 / steps as f64).min(1.0)).cos()) / 2.0
}
