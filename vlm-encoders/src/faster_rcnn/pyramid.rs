use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::ops::{self, Activation, Epilogue, Window};
use vlm_core::{Init, Weight, indices};

/// A convolution with a bias, and no norm.
#[derive(Module, Debug)]
pub(super) struct Filter {
    convolution_kernel: Weight,
    bias: Param<Tensor<1>>,
    size: usize,
}

impl Filter {
    pub fn new(inputs: usize, outputs: usize, size: usize, init: &mut Init) -> Self {
        let patch = size * size * inputs;
        let convolution_kernel = init.random([outputs, patch], (patch as f32).sqrt().recip()).into();
        Self { convolution_kernel, bias: init.constant([outputs], 0.0), size }
    }

    pub fn fused(&self, activation: Option<Activation>) -> (&Weight, Epilogue) {
        (&self.convolution_kernel, Epilogue { bias: Some(self.bias.val()), activation, ..Epilogue::default() })
    }

    pub fn forward(&self, x: Tensor<4>, activation: Option<Activation>) -> Tensor<4> {
        ops::convolve(x, Window::centred(self.size, 1), &[self.fused(activation)])
    }
}

/// The feature pyramid: each of a backbone's grids, at one width, with what the coarser ones saw added to it.
#[derive(Module, Debug)]
pub(super) struct Pyramid {
    laterals: Vec<Filter>,
    smoothers: Vec<Filter>,
}

impl Pyramid {
    pub fn new(inputs: &[usize], width: usize, init: &mut Init) -> Self {
        Self {
            laterals: inputs.iter().map(|&inputs| Filter::new(inputs, width, 1, init)).collect(),
            smoothers: inputs.iter().map(|_| Filter::new(width, width, 3, init)).collect(),
        }
    }

    /// The finest first, and last a further level that is every other cell of the coarsest.
    pub fn forward(&self, grids: Vec<Tensor<4>>) -> Vec<Tensor<4>> {
        let (mut levels, mut above) = (Vec::new(), None);
        for ((grid, lateral), smoother) in grids.into_iter().zip(&self.laterals).zip(&self.smoothers).rev() {
            let own = lateral.forward(grid, None);
            let [_, rows, cols, _] = own.dims();
            let sum =
                above.take().into_iter().fold(own, |own, above| own + resampled(above, [rows, cols], |at| at / 2));
            levels.insert(0, smoother.forward(above.insert(sum).clone(), None));
        }
        let coarsest = levels.last().expect("there is a stage").clone();
        let [_, rows, cols, _] = coarsest.dims();
        levels.push(resampled(coarsest, [rows, cols].map(|cells| cells.div_ceil(2)), |at| at * 2));
        levels
    }
}

fn resampled(grid: Tensor<4>, [rows, cols]: [usize; 2], source: fn(usize) -> usize) -> Tensor<4> {
    let ([batch, own_rows, own_cols, width], device) = (grid.dims(), grid.device());
    let cells = (0..batch * rows * cols)
        .map(|at| (at / (rows * cols) * own_rows + source(at / cols % rows)) * own_cols + source(at % cols));
    grid.flatten::<2>(0, 2).select(0, indices(cells, &device)).reshape([batch, rows, cols, width])
}
