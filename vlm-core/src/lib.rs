//! What the `vlm` crates share: token sequences and their masks, the traits of a model's parts,
//! the few operations that every layer calls, and the one transformer block.

mod error;
mod init;
mod input;
pub mod layers;
mod mask;
pub mod ops;
mod parts;
mod precision;
mod tokens;
mod weight;

pub use error::{Error, Result};
pub use init::Init;
pub use input::{Text, Visual};
pub use mask::{Mask, Padding, Visibility};
pub use parts::{Part, TextEncoder, VisionEncoder};
pub use precision::Precision;
pub use tokens::{Layout, Position, Tokens};
pub use weight::{Weight, pack};
