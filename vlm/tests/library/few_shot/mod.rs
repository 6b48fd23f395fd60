//! From folders of pictures to a saved classifier.

mod file;
mod folders;
mod measuring;

use std::path::{Path, PathBuf};

use vlm::compose::Rng;
use vlm::few_shot::{FewShot, Study};
use vlm::image::{Rgb, RgbImage};

use crate::common::load;

/// Writes noisy pictures into a folder for each class; the classes are red, green and blue in turn.
fn draw(root: &Path, classes: &[(&str, usize)], seed: u64) -> PathBuf {
    let rng = &mut Rng::with_seed(seed);
    for (class, (name, count)) in classes.iter().enumerate() {
        std::fs::create_dir_all(root.join(name)).unwrap();
        for index in 0..*count {
            let picture = RgbImage::from_fn(24, 20, |_, _| {
                Rgb([0, 1, 2].map(|at| 200 * u8::from(at == class % 3) + rng.u8(..50)))
            });
            picture.save(root.join(name).join(format!("{index}.png"))).unwrap();
        }
    }
    root.into()
}

fn study(plan: FewShot) -> Study {
    plan.embed(&load("siglip"), Result::unwrap).unwrap()
}
