//! CPU kernels over plain slices: packed products and convolutions with fused epilogues, attention,
//! norms, rotary positions, pooling, their gradients, Adam, and scores for search.
//!
//! Instructions are chosen at run time, and work is shared among the threads of the current rayon
//! pool. A row's result is the same, bit for bit, whatever the other rows and the thread count.

mod activation;
mod adam;
mod attention;
mod backward;
mod buffer;
mod epilogue;
mod format;
mod inner_products;
mod isa;
mod left;
mod linear;
mod matrix;
mod norm;
mod pack;
mod patches;
mod rotary;
mod scratch;
mod simd;
mod strips;
mod tile;

pub use activation::Activation;
pub use adam::AdamStep;
pub use attention::{Attention, KeyValueCache, Source};
pub use backward::{Layer, column_sums, cross_entropy, norm_gradients, sum_of_squares};
pub use buffer::{Buffer, Hoard};
pub use epilogue::Epilogue;
pub use format::Format;
pub use inner_products::inner_products;
pub use isa::Isa;
pub use linear::{convolve, linear, linear_chain};
pub use matrix::PackedMatrix;
pub use norm::{layer_norm, rms_norm};
pub use patches::{Patches, Window};
pub use rotary::rotate;

#[cfg(test)]
mod tests;
