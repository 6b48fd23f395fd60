use burn::config::Config;
use burn::module::Module;
use vlm_core::layers::{Transformer, TransformerConfig};
use vlm_core::{Fused, Fusion, FusionProfile, Init, PartConfig, Result, Streams, Tokens, Widths};

use crate::inlets::{Inlets, embeddings_and_spec};

/// The settings of a [`CrossAttention`].
#[derive(Config, Debug)]
pub struct CrossAttentionConfig {
    /// The transformer over the text. Each block is given cross-attention, to the picture at `memory_width` if that is set, and else at its own width.
    pub transformer: TransformerConfig,
}

impl PartConfig for CrossAttentionConfig {
    const KIND: &'static str = "cross-attention";

    fn template() -> Option<Self> {
        Some(Self::new(TransformerConfig::template()))
    }
}

impl CrossAttentionConfig {
    /// Creates the fusion, for tokens of the given widths.
    ///
    /// # Errors
    ///
    /// If the transformer has no block, or its settings are invalid.
    pub fn init(&self, inputs: Widths, init: &mut Init) -> Result<CrossAttention> {
        self.transformer.check_depth(1)?;
        let (mut transformer, width) = (self.transformer.clone(), self.transformer.block.width);
        let memory = *transformer.block.memory_width.get_or_insert(width);
        Ok(CrossAttention {
            transformer: transformer.init(init)?,
            inlets: Inlets::new(inputs, Widths { vision: memory, text: width }, init),
            config: self.clone(),
        })
    }
}

/// The one-way dual stream of ALBEF and BLIP: the text reads the picture, which stays as it is.
#[derive(Module, Debug)]
pub struct CrossAttention {
    pub(crate) inlets: Inlets,
    transformer: Transformer,
    #[module(skip)]
    config: CrossAttentionConfig,
}

impl CrossAttention {
    /// Starts from pretrained blocks, such as the upper half of BERT; see [`Transformer::adopt`].
    ///
    /// # Errors
    ///
    /// If the fusion was not built from their config.
    pub fn with_blocks(self, blocks: Transformer) -> Result<Self> {
        Ok(Self { transformer: self.transformer.adopt(blocks)?, ..self })
    }
}

impl Fusion for CrossAttention {
    fn profile(&self) -> FusionProfile {
        let mut profile = self.inlets.profile();
        profile.vision_reads_text = false;
        profile
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        let vision = self.inlets.vision(&streams.vision);
        let text = self.transformer.forward(self.inlets.text(&streams.text), Some(&vision));
        Ok(Streams { vision, text, tags: None }.into())
    }

    fn vision_alone(&self, vision: &Tokens) -> Result<Tokens> {
        Ok(self.inlets.vision(vision))
    }

    fn text_alone(&self, text: &Tokens) -> Result<Tokens> {
        Ok(self.transformer.forward(self.inlets.text(text), None))
    }

    embeddings_and_spec!();
}
