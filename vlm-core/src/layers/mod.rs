//! Layers, from the linear map up to the transformer.
//!
//! Each is a burn module. Its settings name mathematical choices, never a model.

mod attention;
mod block;
mod convolution;
mod feed_forward;
mod linear;
mod norm;
mod pooling;
mod recompute;
mod residual;
mod similarity;
mod transformer;

pub use attention::{Attention, NormSpan};
pub use block::{Block, BlockConfig, Context};
pub use convolution::Convolution;
pub use feed_forward::FeedForward;
pub use linear::{Linear, LinearConfig};
pub use norm::{Norm, NormKind};
pub use pooling::{Pooling, PoolingConfig};
pub use residual::{NormPlacement, Residual};
pub use similarity::Similarity;
pub use transformer::{Transformer, TransformerConfig};
