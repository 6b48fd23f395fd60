//! The named architectures: loaded families, extractors and presets.

mod extractors;
mod families;
mod presets;
mod published;
mod traits;
