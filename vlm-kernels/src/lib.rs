//! CPU kernels for transformers, over plain slices: packed products with fused epilogues,
//! attention, and layer normalisation.
//!
//! Instructions are chosen at run time, and work is shared among the threads of the current rayon
//! pool. A row's result is the same, bit for bit, whatever the other rows and the thread count.

mod activation;
mod attention;
mod buffer;
mod epilogue;
mod format;
mod isa;
mod linear;
mod matrix;
mod norm;
mod pack;
mod scratch;
mod simd;
mod strips;
mod tile;

pub use activation::Activation;
pub use attention::Attention;
pub use buffer::Buffer;
pub use epilogue::Epilogue;
pub use format::Format;
pub use isa::Isa;
pub use linear::{linear, linear_chain};
pub use matrix::PackedMatrix;
pub use norm::layer_norm;

#[cfg(test)]
mod tests;
