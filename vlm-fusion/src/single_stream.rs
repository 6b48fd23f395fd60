use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Transformer, TransformerConfig};
use vlm_core::{Fused, Fusion, FusionProfile, Init, PartConfig, Result, Streams, Tokens, Widths};

use crate::inlets::{Inlets, embeddings_and_spec};

/// The settings of a [`SingleStream`].
#[derive(Config, Debug)]
pub struct SingleStreamConfig {
    /// The transformer over the joined tokens.
    pub transformer: TransformerConfig,
    /// Whether the pictures' tags are a third segment, as in OSCAR.
    #[config(default = false)]
    pub tags: bool,
    /// Whether a learned token of its own is what is pooled, as in FLAVA, and not the text's first.
    #[config(default = false)]
    pub class_token: bool,
    /// Whether each modality is projected even where it has the width already, as in FLAVA.
    #[config(default = false)]
    pub always_project: bool,
    /// Whether the mean of the picture's tokens is added to every word, times a learned gain, as in VL-BERT.
    #[config(default = false)]
    pub picture_on_words: bool,
}

impl PartConfig for SingleStreamConfig {
    const KIND: &'static str = "single-stream";

    fn template() -> Option<Self> {
        Some(Self::new(TransformerConfig::template()))
    }
}

impl SingleStreamConfig {
    /// Creates the fusion, for tokens of the given widths.
    ///
    /// # Errors
    ///
    /// If the transformer has no block, or its settings are invalid.
    pub fn init(&self, inputs: Widths, init: &mut Init) -> Result<SingleStream> {
        self.transformer.check_depth(1)?;
        let transformer = self.transformer.init(init)?;
        let inlets = if self.always_project { Inlets::projecting } else { Inlets::new };
        Ok(SingleStream {
            inlets: inlets(inputs, Widths::equal(transformer.width()), init),
            modalities: init.random([2 + usize::from(self.tags), transformer.width()], 0.02),
            picture_gain: self.picture_on_words.then(|| init.constant([transformer.width()], 0.0)),
            class_token: self.class_token.then(|| init.random([transformer.width()], 0.02)),
            transformer,
            config: self.clone(),
        })
    }
}

/// One transformer over the picture's tokens, the tags and the text, each marked with its modality.
#[derive(Module, Debug)]
pub struct SingleStream {
    pub(crate) inlets: Inlets,
    /// For vision, text and tags.
    modalities: Param<Tensor<2>>,
    class_token: Option<Param<Tensor<1>>>,
    /// It starts at zero, or the picture would drown the words.
    picture_gain: Option<Param<Tensor<1>>>,
    transformer: Transformer,
    #[module(skip)]
    config: SingleStreamConfig,
}

impl SingleStream {
    /// Starts from pretrained blocks, such as the upper half of BERT; see [`Transformer::adopt`].
    ///
    /// # Errors
    ///
    /// If the fusion was not built from their config.
    pub fn with_blocks(self, blocks: Transformer) -> Result<Self> {
        Ok(Self { transformer: self.transformer.adopt(blocks)?, ..self })
    }
}

impl Fusion for SingleStream {
    fn profile(&self) -> FusionProfile {
        let mut profile = self.inlets.profile();
        profile.reads_tags = self.config.tags;
        profile
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        let marked = |tokens: Tokens, row| tokens.map(|x| x + self.modalities.val().narrow(0, row, 1).unsqueeze());
        let (vision, mut text) = (self.inlets.vision(&streams.vision), self.inlets.text(&streams.text));
        if let Some(gain) = &self.picture_gain {
            text = text.map(|x| x + vision.mean().unsqueeze_dim(1) * gain.val().unsqueeze());
        }
        let (vision, text) = (marked(vision, 0), marked(text, 1));
        let tags = streams.tags.filter(|_| self.config.tags).map(|tags| marked(self.inlets.text(&tags), 2));
        let [batch, _, width] = text.dims();
        let class =
            self.class_token.as_ref().map(|it| Tokens::new(it.val().unsqueeze::<3>().expand([batch, 1, width])));

        // The text comes last, so that all else belongs to its prefix.
        let parts: Vec<&Tokens> = class.iter().chain([&vision]).chain(&tags).chain([&text]).collect();
        let mixed = self.transformer.forward(Tokens::join(&parts)?, None).values();
        let mut start = 0;
        let mut next = |tokens: Tokens| {
            let [_, length] = tokens.positions();
            start += length;
            tokens.map(|_| mixed.clone().narrow(1, start - length, length))
        };
        let class = class.map(&mut next);
        let streams = Streams { vision: next(vision), tags: tags.map(&mut next), text: next(text) };
        Ok(match class {
            Some(class) => Fused { streams, pooled: class.values().squeeze_dim(1) },
            None => streams.into(),
        })
    }

    embeddings_and_spec!();
}
