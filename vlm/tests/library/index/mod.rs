//! The stored index.

mod catalogue;
mod folders;
mod store;
mod videos;

use std::path::Path;

use vlm::Index;
use vlm::image::{Rgb, RgbImage};
use vlm::index::Search;

use crate::common::{exact, fixture};

fn create(path: &Path) -> Index {
    exact().create_index(path).unwrap().with_model(fixture("clip"))
}

/// A different one for each number.
fn drawn(number: u8) -> RgbImage {
    let mut rng = vlm::core::Rng::with_seed(number.into());
    RgbImage::from_fn(8, 8, |_, _| Rgb([(); 3].map(|()| rng.u8(..))))
}

/// Every item, with its score for one query.
fn contents(index: &Index) -> Vec<(String, f32)> {
    index
        .search("a cat", Search::top(usize::MAX))
        .unwrap()
        .into_iter()
        .map(|hit| (hit.item.id.to_string(), hit.score))
        .collect()
}
