use burn::tensor::activation::log_softmax;
use burn::tensor::{Int, Tensor};

/// `−ln p(label)` for each row of `[items, classes]`. `smoothing` spreads that share of the target over all classes.
pub fn cross_entropy(logits: Tensor<2>, labels: Tensor<1, Int>, smoothing: f32) -> Tensor<1> {
    if let Some(losses) = super::cpu::training::cross_entropy(&logits, &labels, smoothing) {
        return losses;
    }
    let surprise = -log_softmax(logits, 1);
    let at_label = surprise.clone().gather(1, labels.unsqueeze_dim(1));
    let smoothed =
        if smoothing > 0.0 { at_label * (1.0 - smoothing) + surprise.mean_dim(1) * smoothing } else { at_label };
    smoothed.squeeze_dim(1)
}
