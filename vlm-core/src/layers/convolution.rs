use burn::module::{Flag, Module, Param};
use burn::tensor::{Tensor, module};

use crate::ops::{self, Activation, Epilogue, Window};
use crate::{Init, Statistic, Weight};

/// The share of each batch in the stored statistics.
const MOMENTUM: f32 = 0.1;

/// A convolution, its batch norm and an optional activation, over `[batch, rows, cols, channels]`.
///
/// The norm uses its stored statistics, in training too, so that a picture's result does not depend on
/// its neighbours; see [`use_batch_statistics`](Self::use_batch_statistics).
#[derive(Module, Debug)]
pub struct Convolution {
    /// `[outputs, size × size × inputs]`.
    convolution_kernel: Weight,
    batch_norm: BatchNorm,
    #[module(skip)]
    window: Window,
    #[module(skip)]
    activation: Option<Activation>,
}

#[derive(Module, Debug)]
struct BatchNorm {
    weight: Param<Tensor<1>>,
    bias: Param<Tensor<1>>,
    running_mean: Statistic<1>,
    running_var: Statistic<1>,
    /// Off once the module is frozen or used for validation.
    batch_statistics: Option<Param<Flag>>,
}

impl Convolution {
    /// How the path of its kernel ends, for mappers that treat kernels apart from other matrices.
    pub const KERNEL: &str = "convolution_kernel";

    /// What its norm adds to the variance.
    pub const EPSILON: f64 = 1e-5;

    /// From `inputs` channels to `outputs`, with He's weights.
    pub fn new(inputs: usize, outputs: usize, window: Window, activation: Option<Activation>, init: &mut Init) -> Self {
        let patch = window.size.pow(2) * inputs;
        let batch_norm = BatchNorm {
            weight: init.constant([outputs], 1.0),
            bias: init.constant([outputs], 0.0),
            running_mean: Statistic::new(init.constant([outputs], 0.0)),
            running_var: Statistic::new(init.constant([outputs], 1.0)),
            batch_statistics: None,
        };
        Self {
            convolution_kernel: init.random([outputs, patch], (2.0 / patch as f32).sqrt()).into(),
            batch_norm,
            window,
            activation,
        }
    }

    /// From now on, training normalises by each batch's own statistics, and moves the stored ones toward them.
    pub fn use_batch_statistics(&mut self) {
        self.batch_norm.batch_statistics = Some(Param::from_bool(true));
    }

    /// Starts the norm's gain at `gain`.
    #[must_use]
    pub fn with_gain(mut self, gain: f32, init: &Init) -> Self {
        self.batch_norm.weight = init.constant(self.batch_norm.weight.lazy_shape().dims(), gain);
        self
    }

    /// Applies it.
    pub fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        Self::chain(std::slice::from_ref(self), x, None)
    }

    /// Applies `layers` in turn. The last adds `residual` before its activation.
    pub fn chain(layers: &[Self], mut x: Tensor<4>, mut residual: Option<Tensor<4>>) -> Tensor<4> {
        let is_fusable = |layer: &Self, next: &Self| {
            next.window == Window::POINT && !layer.batch_norm.is_measuring() && !next.batch_norm.is_measuring()
        };
        let mut remaining = layers.len();
        for group in layers.chunk_by(is_fusable) {
            let ending = |layer: &Self| {
                remaining -= 1;
                let residual = residual.take_if(|_| remaining == 0).map(|residual| residual.flatten(1, 2));
                Epilogue { residual, closing: layer.activation, ..Epilogue::default() }
            };
            let endings: Vec<_> = group.iter().map(ending).collect();
            let first = &group[0];
            x = if first.batch_norm.is_measuring() {
                let y = ops::convolve(x, first.window, &[(&first.convolution_kernel, Epilogue::default())]);
                let shape = y.dims();
                endings[0]
                    .clone()
                    .apply(first.batch_norm.measure(y.flatten(0, 2)).reshape(shape).flatten(1, 2))
                    .reshape(shape)
            } else {
                let fused = group
                    .iter()
                    .zip(endings)
                    .map(|(layer, ending)| (&layer.convolution_kernel, layer.batch_norm.before(ending)));
                ops::convolve(x, first.window, &fused.collect::<Vec<_>>())
            };
        }
        x
    }
}

impl BatchNorm {
    fn is_measuring(&self) -> bool {
        self.batch_statistics.as_ref().is_some_and(|flag| flag.is_enabled()) && self.weight.val().is_autodiff()
    }

    /// With stored statistics, the norm is a gain and a bias.
    fn before(&self, ending: Epilogue) -> Epilogue {
        let gain = self.weight.val() / (self.running_var.val() + Convolution::EPSILON).sqrt();
        Epilogue { bias: Some(self.bias.val() - self.running_mean.val() * gain.clone()), gain: Some(gain), ..ending }
    }

    /// Normalises `[cells, channels]` by their own statistics.
    fn measure(&self, x: Tensor<2>) -> Tensor<2> {
        let cells = x.dims()[0] as f32;
        let batch = module::batch_norm_train(x, self.weight.val(), self.bias.val(), Convolution::EPSILON);
        let unbiased = batch.variance * (cells / (cells - 1.0).max(1.0));
        for (stored, measured) in [(&self.running_mean, batch.mean), (&self.running_var, unbiased)] {
            stored.propose(stored.val() * (1.0 - MOMENTUM) + measured * MOMENTUM);
        }
        batch.output
    }
}
