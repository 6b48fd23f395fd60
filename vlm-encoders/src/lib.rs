//! Encoders that turn pictures, regions, clips and texts into [`Tokens`](vlm_core::Tokens), and
//! detectors that find regions. Their attention is all [`vlm_core`]'s transformer.

mod cells;
mod detr;
mod dictionary;
mod faster_rcnn;
mod grid;
mod language_model;
mod patch;
pub mod positions;
mod region;
mod resnet;
mod roi;
mod slow_fast;
mod space_time;
mod text;
mod video;

pub use detr::{Detr, DetrConfig, Proposals};
pub use dictionary::{Dictionary, DictionaryConfig};
pub use faster_rcnn::{FasterRcnn, FasterRcnnConfig, Found};
pub use grid::{GridEncoder, GridEncoderConfig};
pub use language_model::{LanguageModel, LanguageModelConfig};
pub use patch::{PatchEncoder, PatchEncoderConfig};
pub use region::{Geometry, RegionEncoder, RegionEncoderConfig};
pub use resnet::{ResNet, ResNetConfig};
pub use roi::{RoiEncoder, RoiEncoderConfig};
pub use slow_fast::{SlowFast, SlowFastConfig};
pub use space_time::{SpaceTimeEncoder, SpaceTimeEncoderConfig};
pub use text::{TextTransformer, TextTransformerConfig};
pub use video::{VideoEncoder, VideoEncoderConfig};
