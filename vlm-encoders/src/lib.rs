//! Encoders that turn pictures, regions, clips and texts into [`Tokens`](vlm_core::Tokens), and a
//! detector that finds regions. Their attention is all [`vlm_core`]'s transformer.

mod cells;
mod detr;
mod dictionary;
mod grid;
mod language_model;
mod patch;
pub mod positions;
mod region;
mod resnet;
mod roi;
mod text;
mod video;

pub use detr::{Detr, DetrConfig, Proposals};
pub use dictionary::{Dictionary, DictionaryConfig};
pub use grid::{GridEncoder, GridEncoderConfig};
pub use language_model::{LanguageModel, LanguageModelConfig};
pub use patch::{PatchEncoder, PatchEncoderConfig};
pub use region::{Geometry, RegionEncoder, RegionEncoderConfig};
pub use resnet::{ResNet, ResNetConfig};
pub use roi::{RoiEncoder, RoiEncoderConfig};
pub use text::{TextTransformer, TextTransformerConfig};
pub use video::{VideoEncoder, VideoEncoderConfig};
