//! What training needs beyond the forward kernels: gradients, and products with weights that change at every step.

mod cross_entropy;
mod linear;
mod norm;
mod sums;

pub use cross_entropy::cross_entropy;
pub use linear::Layer;
pub use norm::norm_gradients;
pub use sums::{column_sums, sum_of_squares};
