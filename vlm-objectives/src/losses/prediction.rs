use burn::tensor::activation::{log_sigmoid, log_softmax};
use burn::tensor::{Int, Tensor};
use vlm_core::ops::cross_entropy;
use vlm_core::{Loss, Mean};

/// The mean [`cross_entropy`], with the metric `accuracy`.
pub fn classification(logits: Tensor<2>, labels: Tensor<1, Int>, smoothing: f32) -> Loss {
    let accuracy = Mean::of(is_right(&logits, &labels));
    Loss::from(Mean::of(cross_entropy(logits, labels, smoothing))).with_metric("accuracy", accuracy)
}

/// 1 for each row of `[items, classes]` whose largest logit is its label's, and 0 for the others.
pub(crate) fn is_right(logits: &Tensor<2>, labels: &Tensor<1, Int>) -> Tensor<1> {
    logits.clone().detach().argmax(1).squeeze_dim::<1>(1).equal(labels.clone()).float()
}

/// `Σ p·(ln p − ln softmax(logits))` for each row of `[items, classes]`, where `0·ln 0` is 0.
pub fn kl_divergence(logits: Tensor<2>, probabilities: Tensor<2>) -> Tensor<1> {
    let log_ratio = probabilities.clone().clamp_min(f32::MIN_POSITIVE).log() - log_softmax(logits, 1);
    (probabilities * log_ratio).sum_dim(1).squeeze_dim(1)
}

/// The mean squared difference within each row of `[items, width]`.
pub fn squared_error(predictions: Tensor<2>, targets: Tensor<2>) -> Tensor<1> {
    (predictions - targets).square().mean_dim(1).squeeze_dim(1)
}

/// The cross-entropy of each logit's sigmoid against its score from 0 to 1, summed within each row.
pub fn binary_cross_entropy(logits: Tensor<2>, scores: Tensor<2>) -> Tensor<1> {
    (-(scores * logits.clone() + log_sigmoid(-logits))).sum_dim(1).squeeze_dim(1)
}
