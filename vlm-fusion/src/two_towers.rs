use burn::module::Module;
use vlm_core::layers::Similarity;
use vlm_core::{AnyFusion, Error, Result, TextEncoder, VisionEncoder};

use crate::readout::Readout;
use crate::{CoAttention, CrossAttention, DualEncoder, Hybrid, SingleStream, Tower, Vlp};

/// A dual encoder as it is served: two towers whose vectors share a space. Either may be left out, to save its memory.
#[derive(Module, Debug)]
pub struct TwoTowers<V, T> {
    vision: Option<Tower<V>>,
    text: Option<Tower<T>>,
    similarity: Option<Similarity>,
}

impl<V, T> TwoTowers<V, T> {
    /// Joins the towers. The similarity is kept only if there are two.
    ///
    /// # Errors
    ///
    /// If the towers' widths differ.
    pub fn new(vision: Option<Tower<V>>, text: Option<Tower<T>>, similarity: Similarity) -> Result<Self> {
        let both = vision.as_ref().zip(text.as_ref());
        let both = both.map(|(vision, text)| Readout::check_pair(&vision.readout, &text.readout)).transpose()?;
        Ok(Self { vision, text, similarity: both.map(|()| similarity) })
    }

    /// The tower for pictures.
    pub fn vision(&self) -> Option<&Tower<V>> {
        self.vision.as_ref()
    }

    /// The tower for texts.
    pub fn text(&self) -> Option<&Tower<T>> {
        self.text.as_ref()
    }

    /// How the two towers' vectors are compared.
    pub fn similarity(&self) -> Option<&Similarity> {
        self.similarity.as_ref()
    }
}

impl<V: VisionEncoder, T: TextEncoder> TwoTowers<V, T> {
    /// The same encoders and embeddings as a composed model, which objectives can train. It has no
    /// [`similarity`](Self::similarity): that belongs to the contrastive objective, which can resume from it.
    ///
    /// # Errors
    ///
    /// If a tower was left out.
    pub fn into_vlp(self) -> Result<Vlp<V, T, DualEncoder>> {
        let (vision, text) =
            self.vision.zip(self.text).ok_or_else(|| Error::Refused("a tower is missing; load both".into()))?;
        Vlp::new(vision.encoder, text.encoder, DualEncoder::new(vision.readout, text.readout)?)
    }
}

impl<V: VisionEncoder, T: TextEncoder> Vlp<V, T, DualEncoder> {
    /// The towers for pictures and for texts, to serve.
    pub fn into_towers(self) -> (Tower<V>, Tower<T>) {
        let (vision, text, dual) = self.into_parts();
        (Tower { encoder: vision, readout: dual.vision }, Tower { encoder: text, readout: dual.text })
    }
}

/// The dual encoder that gives the same embeddings as `fusion`; `None` if it has none, or is not of a built-in kind.
pub fn embeddings_of(fusion: &AnyFusion) -> Option<DualEncoder> {
    let inlets = (fusion.downcast_ref::<SingleStream>().map(|it| &it.inlets))
        .or(fusion.downcast_ref::<CoAttention>().map(|it| &it.inlets))
        .or(fusion.downcast_ref::<CrossAttention>().map(|it| &it.inlets));
    let own = fusion.downcast_ref().or(fusion.downcast_ref::<Hybrid<AnyFusion>>().and_then(Hybrid::direct));
    own.cloned().or_else(|| inlets?.as_dual_encoder())
}
