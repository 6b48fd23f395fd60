//! From files to the pixels that a model takes.

mod augment;
mod budget;
mod decode;
mod find;
mod jpeg;
mod pixels;
mod processor;
mod resize;
mod source;
mod tiling;

pub use decode::{MAX_DECODED_BYTES, MAX_SIDE};
pub(crate) use find::{find_files, find_images_to_depth, has_picture_extension, is_hidden};
pub use find::{find_images, looks_like_a_picture};
pub use pixels::Pixels;
pub use processor::{ImageProcessor, ImageProcessorConfig};
pub use resize::{Filter, Resize, Size};
pub use source::ImageSource;
pub use tiling::{Tiles, Tiling};
