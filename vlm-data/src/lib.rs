//! Reading and writing users' files: pictures, texts, tokenizers, captions and vectors.

mod captions;
mod error;
pub mod files;
mod npy;
pub mod picture;
pub mod text;

pub use captions::{CaptionedImage, read_captions};
pub use error::{Error, Result};
pub use npy::NpyWriter;
