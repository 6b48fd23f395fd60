//! The heads of downstream tasks, which work on any fusion. A sample that lacks a head's label takes no part in its loss.

mod answers;
mod choice;
mod decoder;
mod frames;
mod regions;
mod regression;

pub use answers::{AnswerClassification, AnswerClassificationConfig};
use burn::tensor::{Device, Tensor};
pub use choice::{MultipleChoice, MultipleChoiceConfig};
pub use decoder::{ReplyDecoder, ReplyDecoderConfig};
pub use frames::{FrameClassification, FrameClassificationConfig};
pub use regions::{RegionChoice, RegionChoiceConfig};
pub use regression::{Regression, RegressionConfig};
use vlm_core::{Loss, Mean, indices};

use crate::heads::Head;
use crate::losses::{self, LEFT_OUT};

/// The cross-entropy and accuracy of the rows of `[items, classes]` that have a label.
fn classify(logits: Tensor<2>, labels: impl Iterator<Item = Option<usize>>) -> Loss {
    let (rows, labels): (Vec<_>, Vec<_>) = labels.enumerate().filter_map(|(row, label)| Some((row, label?))).unzip();
    let device = logits.device();
    if rows.is_empty() {
        return unlabelled("accuracy", &device);
    }
    losses::classification(logits.select(0, indices(rows, &device)), indices(labels, &device), 0.0)
}

/// `head` on each of `[batch, tokens, width]` beside its pair's `pooled` vector, which brings the text to a fusion whose picture does not read it.
fn beside_pooled(head: &Head, tokens: Tensor<3>, pooled: Tensor<2>) -> Tensor<3> {
    let ([batch, length, _], [_, width]) = (tokens.dims(), pooled.dims());
    let pooled = pooled.unsqueeze_dim::<3>(1).expand([batch, length, width]);
    head.forward_joined(vec![tokens.flatten(0, 1), pooled.flatten(0, 1)]).reshape([batch as i64, length as i64, -1])
}

/// The loss of a batch in which no sample has the head's label.
fn unlabelled(metric: &'static str, device: &Device) -> Loss {
    Loss::from(Mean::empty(device)).with_metric(metric, Mean::empty(device))
}
