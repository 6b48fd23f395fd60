use burn::config::Config;
use burn::module::{Flag, Module, Param};
use burn::tensor::{IndexingUpdateOp, Int, Tensor};
use vlm_core::{Error, Init, Result, Statistic, indices};

/// The settings of a [`Dictionary`].
#[derive(Config, Debug)]
pub struct DictionaryConfig {
    /// The number of codes.
    pub codes: usize,
    /// The share of the past in each moving average.
    #[config(default = 0.4)]
    pub decay: f32,
}

impl DictionaryConfig {
    /// Creates a dictionary for vectors of `width`.
    ///
    /// # Errors
    ///
    /// If a setting is out of range.
    pub fn init(&self, width: usize, init: &mut Init) -> Result<Dictionary> {
        Error::check_sizes(&[("codes", self.codes), ("width", width)])?;
        Error::check_range("decay", self.decay, 0.0..=0.9999)?;
        Ok(Dictionary {
            codes: Statistic::new(init.random([self.codes, width], 1.0)),
            counts: Statistic::new(init.constant([self.codes, 1], 0.0)),
            learning: Param::from_bool(true),
            decay: self.decay,
        })
    }
}

/// SOHO's visual dictionary: each vector becomes the nearest code, and each code follows the vectors that chose it.
#[derive(Module, Debug)]
pub struct Dictionary {
    codes: Statistic<2>,
    counts: Statistic<2>,
    learning: Param<Flag>,
    decay: f32,
}

impl Dictionary {
    /// The codes, `[codes, width]`.
    pub fn codes(&self) -> Tensor<2> {
        self.codes.val()
    }

    /// The number of the code nearest to each row of `[vectors, width]`.
    pub fn nearest(&self, x: Tensor<2>) -> Tensor<1, Int> {
        let codes = self.codes().without_autodiff().transpose();
        let closeness = x.without_autodiff().matmul(codes.clone()) * 2.0 - codes.square().sum_dim(0);
        closeness.argmax(1).squeeze_dim(1)
    }

    /// Each row's nearest code. Gradients pass straight through to `x`.
    pub fn quantize(&self, x: Tensor<2>) -> Tensor<2> {
        self.codes().select(0, self.nearest(x.clone())) + (x.clone() - x.detach())
    }

    /// In training, moves each code toward the rows that are nearest to it, from the next step on.
    pub fn learn(&self, x: Tensor<2>) {
        if !self.learning.is_enabled() || !self.codes().is_autodiff() {
            return;
        }
        let (x, codes, counts) = (x.detach(), self.codes(), self.counts.val());
        let ([vectors, _], dims @ [size, _], nearest) = (x.dims(), codes.dims(), self.nearest(x.clone()));
        let total =
            |like: &Tensor<2>, rows| like.zeros_like().select_assign(0, nearest.clone(), rows, IndexingUpdateOp::Add);
        let (sums, chosen) = (total(&codes, x.clone()), total(&counts, Tensor::ones([vectors, 1], &x.device())));

        let next_counts = counts.clone() * self.decay + chosen.clone() * (1.0 - self.decay);
        let moved = (codes.clone() * counts.clone() * self.decay + sums * (1.0 - self.decay)) / next_counts.clone();
        // A code that nothing has ever chosen starts again from a real vector; else most would never be used.
        let fresh = x.clone().select(0, indices((0..size).map(|code| code * vectors / size), &x.device()));
        let resting = codes.mask_where(counts.clone().equal_scalar(0.0).expand(dims), fresh);
        let is_chosen = chosen.greater_scalar(0.0);
        self.codes.propose(resting.mask_where(is_chosen.clone().expand(dims), moved));
        self.counts.propose(counts.mask_where(is_chosen, next_counts));
    }
}
