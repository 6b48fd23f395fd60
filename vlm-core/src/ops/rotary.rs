use burn::tensor::{Device, Tensor, TensorData};

use super::cpu;

/// Rotary positions: the angles by which queries and keys are turned, computed once for all layers.
#[derive(Debug, Clone)]
pub struct Rotation {
    /// `[batch, length, head_width / 2]`.
    pub(super) cosines: Tensor<3>,
    pub(super) sines: Tensor<3>,
}

impl Rotation {
    /// For rows of `positions`. The slowest pair turns by about `1 / base` for each position.
    pub fn new(positions: &[Vec<usize>], head_width: usize, base: f64, device: &Device) -> Self {
        let pairs = head_width / 2;
        // In f32, as the models were trained.
        let rates: Vec<f32> = (0..pairs).map(|pair| (base as f32).powf(pair as f32 / pairs as f32).recip()).collect();
        let angles =
            positions.iter().flatten().flat_map(|&position| rates.iter().map(move |rate| position as f32 * rate));
        let (sines, cosines): (Vec<_>, Vec<_>) = angles.map(f32::sin_cos).unzip();
        let shape = [positions.len(), positions[0].len(), pairs];
        let [cosines, sines] = [cosines, sines].map(|values| Tensor::from_data(TensorData::new(values, shape), device));
        Self { cosines, sines }
    }

    pub(crate) fn without_autodiff(&self) -> Self {
        Self { cosines: self.cosines.clone().without_autodiff(), sines: self.sines.clone().without_autodiff() }
    }

    /// Turns each head of `[batch, length, heads × head_width]`. A value's partner is half a head away.
    pub fn apply(&self, x: Tensor<3>) -> Tensor<3> {
        cpu::rotate(&x, self).or_else(|| cpu::training::rotate(&x, self)).unwrap_or_else(|| {
            let (dims @ [batch, length, width], [_, _, pairs]) = (x.dims(), self.sines.dims());
            let x = x.reshape([batch, length, width / (2 * pairs), 2 * pairs]);
            let [first, second] = [0, pairs].map(|start| x.clone().narrow(3, start, pairs));
            let [cosines, sines] = [&self.cosines, &self.sines].map(|values| values.clone().unsqueeze_dim::<4>(2));
            let turned = first.clone() * cosines.clone() - second.clone() * sines.clone();
            Tensor::cat(vec![turned, second * cosines + first * sines], 3).reshape(dims)
        })
    }
}
