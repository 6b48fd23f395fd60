//! Each formula as a plain function of tensors. A loss has one value for each item, so the caller chooses how to average.

mod contrastive;
mod prediction;
mod transport;

pub use contrastive::{sigmoid_contrastive, softmax_contrastive};
pub(crate) use prediction::is_right;
pub use prediction::{binary_cross_entropy, classification, kl_divergence, squared_error};
pub use transport::Ipot;
pub use vlm_core::ops::cross_entropy;

/// Far enough below any logit to vanish from a softmax, and finite in half precision too.
pub(crate) const LEFT_OUT: f32 = -1e4;
