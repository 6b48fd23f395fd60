//! The library, from file to result.

mod adapters;
mod architectures;
mod assistant;
mod backbones;
mod common;
mod compose;
mod devices;
mod eval;
mod few_shot;
mod files;
mod front_door;
mod index;
mod parity;
mod pictures;
mod published;
mod published_backbones;
mod reference;
mod texts;
mod training;
mod weights;
