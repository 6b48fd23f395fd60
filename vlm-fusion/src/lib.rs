//! Ways to join a vision encoder and a text encoder, and [`Vlp`], which composes the three.

mod co_attention;
mod cross_attention;
mod dual_encoder;
mod experts;
mod hybrid;
mod inlets;
mod readout;
mod single_stream;
mod tower;
mod two_towers;
mod vlp;

pub use co_attention::{CoAttention, CoAttentionConfig};
pub use cross_attention::{CrossAttention, CrossAttentionConfig};
pub use dual_encoder::{DualEncoder, DualEncoderConfig};
pub use experts::{Experts, ExpertsConfig};
pub use hybrid::{Hybrid, HybridConfig};
pub use readout::ReadoutConfig;
pub use single_stream::{SingleStream, SingleStreamConfig};
pub use tower::Tower;
pub use two_towers::{TwoTowers, embeddings_of};
pub use vlp::{AnyVlp, Inspection, Vlp};
