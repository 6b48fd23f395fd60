use burn::tensor::Tensor;
use vlm_core::{Selection, indices};

use super::{LEFT_OUT, binary_cross_entropy, cross_entropy};

/// CLIP's loss for each pair on the diagonal of `[pictures, texts]`: the mean of picking its text and picking its picture.
///
/// Other `true_pairs` are left out of the choice, so that none is pushed apart.
pub fn softmax_contrastive(logits: Tensor<2>, true_pairs: &Selection) -> Tensor<1> {
    let others =
        Selection::from_fn(true_pairs.dims(), |picture, text| picture != text && true_pairs.contains(picture, text));
    let (device, [size, _]) = (logits.device(), logits.dims());
    let (logits, own) = (logits.mask_fill(others.to_tensor(&device), LEFT_OUT), indices(0..size, &device));
    (cross_entropy(logits.clone(), own.clone(), 0.0) + cross_entropy(logits.transpose(), own, 0.0)) / 2.0
}

/// SigLIP's loss for each picture of `[pictures, texts]`: the sum over texts of telling whether the pair is true.
pub fn sigmoid_contrastive(logits: Tensor<2>, true_pairs: &Selection) -> Tensor<1> {
    let scores = true_pairs.to_tensor(&logits.device()).float();
    binary_cross_entropy(logits, scores)
}
