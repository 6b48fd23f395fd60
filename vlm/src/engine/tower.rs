use burn::tensor::{Device, Tensor};
use vlm_core::{AnyVision, Result, Visual};
use vlm_data::picture::Pixels;
use vlm_data::text::TokenIds;
use vlm_encoders::{PatchEncoder, TextTransformer};
use vlm_fusion::Tower;

/// Stands for the work of a vision encoder that is not a plain ViT.
const USUAL_TOKENS: usize = 256;

/// A tower, as the engine sees it.
pub(crate) trait Encode: Sync {
    type Prepared: Send + Sync;

    /// The most tokens that an input becomes.
    fn tokens(&self) -> usize;
    fn is_truncated(prepared: &Self::Prepared) -> bool;
    /// `round_up` gives the length to pad a sequence to.
    fn forward(&self, batch: &[&Self::Prepared], round_up: fn(usize) -> usize, device: &Device) -> Result<Tensor<2>>;
}

impl Encode for Tower<AnyVision> {
    type Prepared = Pixels;

    fn tokens(&self) -> usize {
        self.encoder().downcast_ref().map_or(USUAL_TOKENS, PatchEncoder::length)
    }

    fn is_truncated(_: &Pixels) -> bool {
        false
    }

    fn forward(&self, batch: &[&Pixels], _: fn(usize) -> usize, device: &Device) -> Result<Tensor<2>> {
        self.embed_visual(&Visual::Pixels(Pixels::stack(batch.iter().copied(), device)?))
    }
}

impl Encode for Tower<TextTransformer> {
    type Prepared = TokenIds;

    fn tokens(&self) -> usize {
        self.encoder().max_length()
    }

    fn is_truncated(prepared: &TokenIds) -> bool {
        prepared.truncated
    }

    fn forward(&self, batch: &[&TokenIds], round_up: fn(usize) -> usize, _: &Device) -> Result<Tensor<2>> {
        let text = TokenIds::stack(batch.iter().copied())?;
        self.embed_text(&text.padded_to(round_up(text.dims()[1]).min(self.tokens())))
    }
}
