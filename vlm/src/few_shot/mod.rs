//! A classifier from a few pictures in each of some folders, and how well it does.
//!
//! [`Embedder::adapt`] is the short way. [`FewShot`] takes settings and a test set, and embeds the pictures
//! once, into a [`Study`] in which any [method](crate::adapters::Method) is fitted and measured.

mod draw;
mod embed;
mod evaluation;
mod page;
mod plan;
mod study;

use std::path::Path;

pub use evaluation::{ClassScore, Evaluation, Miss};
pub use page::Page;
pub use plan::FewShot;
pub use study::Study;
use vlm_adapters::Auto;

use crate::{Classifier, Embedder, Result};

impl Embedder {
    /// Learns to tell apart the pictures in the folders of `train`, each of which is named after its class.
    ///
    /// # Errors
    ///
    /// As [`FewShot::read`] and [`FewShot::embed`], and if a picture cannot be used. Those two can skip such pictures.
    pub fn adapt(&self, train: impl AsRef<Path>) -> Result<Classifier> {
        let mut outcome = Ok(());
        let study = FewShot::read(train)?.embed(self, |picture| {
            if outcome.is_ok() {
                outcome = picture;
            }
        })?;
        outcome?;
        study.fit(&Auto)
    }
}
