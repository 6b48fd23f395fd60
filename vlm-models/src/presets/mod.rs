//! The field's named architectures, as settings of the shared parts. `docs/architectures.md` in the repository says where each departs from its paper.

mod both;
mod dual_stream;
mod single_stream;
mod sizes;

use serde::{Deserialize, Serialize};
pub use sizes::Sizes;

use crate::Design;

/// A named architecture, with its pre-training losses. In a recipe it is written in small letters, such as `vl-bert` or `vilt`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Preset {
    /// One BERT over words and regions, which have no boxes.
    #[serde(rename = "visualbert", alias = "visual-bert")]
    VisualBert,
    /// The same over regions that it pools itself, with the picture added to each word.
    VlBert,
    /// The same over regions with their boxes, trained on one of five losses at a time.
    Uniter,
    /// The same over words, tags and regions.
    Oscar,
    /// One ViT over words and patches.
    Vilt,
    /// A prefix language model over a convolutional grid.
    #[serde(rename = "simvlm")]
    SimVlm,
    /// Two streams of different widths, with a co-attention each.
    Vilbert,
    /// Two streams that share their cross-attention.
    Lxmert,
    /// Contrast with a momentum teacher and a queue, and then cross-attention with hard negatives.
    Albef,
    /// One text stack that embeds, matches and captions.
    Blip,
    /// Two encoders that are contrasted, and a third over both.
    Flava,
    /// One stack with an expert for each modality.
    Vlmo,
}

impl Preset {
    /// Every one.
    pub const ALL: [Self; 12] = {
        use Preset::*;
        [VisualBert, VlBert, Uniter, Oscar, Vilt, SimVlm, Vilbert, Lxmert, Albef, Blip, Flava, Vlmo]
    };

    /// Its parts and objectives. With the default `sizes`, they are those of the published base model.
    pub fn design(self, sizes: &Sizes) -> Design {
        match self {
            Self::VisualBert => single_stream::visual_bert(sizes),
            Self::VlBert => single_stream::vl_bert(sizes),
            Self::Uniter => single_stream::uniter(sizes),
            Self::Oscar => single_stream::oscar(sizes),
            Self::Vilt => single_stream::vilt(sizes),
            Self::SimVlm => single_stream::sim_vlm(sizes),
            Self::Vilbert => dual_stream::vilbert(sizes),
            Self::Lxmert => dual_stream::lxmert(sizes),
            Self::Albef => dual_stream::albef(sizes),
            Self::Blip => dual_stream::blip(sizes),
            Self::Flava => both::flava(sizes),
            Self::Vlmo => both::vlmo(sizes),
        }
    }
}
