//! Reading and writing users' files: pictures, videos, texts, tokenizers, captions and vectors; and
//! turning samples into batches.

mod captions;
mod classes;
pub mod dataset;
mod error;
pub mod files;
mod json_lines;
mod media;
mod npy;
pub mod picture;
mod sample;
pub mod shapes;
pub mod text;
pub mod video;

pub use captions::{CaptionedImage, read_captions};
pub use classes::{ClassFolder, class_folders};
pub use error::{Error, Result};
pub use json_lines::JsonLinesWriter;
pub use media::{Media, find_media, is_reached};
pub use npy::NpyWriter;
pub use sample::{Regions, Sample, VisualSample, batches, shuffled};
