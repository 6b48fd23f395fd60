use burn::config::Config;
use burn::module::Module;
use burn::tensor::activation::relu;
use vlm_core::layers::{
    Attention, Block, BlockConfig, Context, FeedForward, Linear, LinearConfig, Norm, Residual, TransformerConfig,
};
use vlm_core::{Error, Fused, Fusion, FusionProfile, Init, Mask, PartConfig, Result, Streams, Tokens, Widths};

use crate::inlets::{Inlets, embeddings_and_spec};

/// The settings of a [`CoAttention`].
#[derive(Config, Debug)]
pub struct CoAttentionConfig {
    /// The layers of both streams.
    pub transformer: TransformerConfig,
    /// The visual stream's blocks, where they differ from the text's.
    pub vision_block: Option<BlockConfig>,
    /// Whether both directions use one cross-attention, as in LXMERT, and not one each, as in ViLBERT.
    #[config(default = false)]
    pub shared: bool,
    /// Whether the text's cross-attention has the visual blocks' heads, as in ViLBERT.
    #[config(default = false)]
    pub visual_heads: bool,
    /// Whether a feed-forward network follows each cross-attention, as in ViLBERT.
    #[config(default = false)]
    pub cross_feed_forward: bool,
    /// The width of a pooled vector that is the product of one for the text and one for the picture, as in ViLBERT.
    pub product: Option<usize>,
}

impl PartConfig for CoAttentionConfig {
    const KIND: &'static str = "co-attention";

    fn template() -> Option<Self> {
        Some(Self::new(TransformerConfig::template()).with_vision_block(Some(BlockConfig::template())))
    }
}

impl CoAttentionConfig {
    /// Creates the fusion, for tokens of the given widths.
    ///
    /// # Errors
    ///
    /// If there is no layer, a setting is invalid, or streams of unequal width are to share weights.
    pub fn init(&self, inputs: Widths, init: &mut Init) -> Result<CoAttention> {
        self.transformer.check_depth(1)?;
        let text = &self.transformer.block;
        let vision = self.vision_block.as_ref().unwrap_or(text);
        if self.shared && vision.width != text.width {
            let problem = format!("needs streams of one width, not {} and {}", vision.width, text.width);
            return Err(Error::Config { field: "shared", problem });
        }
        Error::check_sizes(&[("product", self.product.unwrap_or(1)), ("heads", vision.heads)])?;
        let mut text_cross = text.clone();
        if self.visual_heads {
            (text_cross.heads, text_cross.head_width) = (vision.heads, Some(vision.width / vision.heads));
        }
        let layer = |_| {
            let feed_forwards =
                self.cross_feed_forward.then(|| Ok([vision.feed_forward(init)?, text.feed_forward(init)?]));
            Ok(Layer {
                cross_feed_forwards: feed_forwards.transpose()?,
                text_cross: text_cross.attention(vision.width, init)?,
                vision_cross: (!self.shared).then(|| vision.attention(text.width, init)).transpose()?,
                text: text.init(init)?,
                vision: vision.init(init)?,
            })
        };
        let layers = (0..self.transformer.depth).map(layer).collect::<Result<_>>()?;
        let norms = || Norms { vision: vision.norm(init), text: text.norm(init) };
        Ok(CoAttention {
            layers,
            input_norms: self.transformer.input_norm.then(norms),
            output_norms: self.transformer.output_norm.then(norms),
            inlets: Inlets::new(inputs, Widths { vision: vision.width, text: text.width }, init),
            poolers: self.product.map(|width| [vision, text].map(|it| LinearConfig::new(it.width, width).init(init))),
            config: self.clone(),
        })
    }
}

/// The two-way dual stream. In each layer, both streams read the other as it came in, and then
/// pass through a block of their own.
#[derive(Module, Debug)]
pub struct CoAttention {
    pub(crate) inlets: Inlets,
    input_norms: Option<Norms>,
    layers: Vec<Layer>,
    output_norms: Option<Norms>,
    /// For the picture and the text.
    poolers: Option<[Linear; 2]>,
    #[module(skip)]
    config: CoAttentionConfig,
}

#[derive(Module, Debug)]
struct Norms {
    vision: Norm,
    text: Norm,
}

impl Norms {
    fn forward(&self, [vision, text]: [Tokens; 2]) -> [Tokens; 2] {
        [vision.map(|x| self.vision.forward(x)), text.map(|x| self.text.forward(x))]
    }
}

#[derive(Module, Debug)]
struct Layer {
    text_cross: Residual<Attention>,
    vision_cross: Option<Residual<Attention>>,
    /// For the picture and the text.
    cross_feed_forwards: Option<[Residual<FeedForward>; 2]>,
    text: Block,
    vision: Block,
}

impl Layer {
    fn forward(&self, streams: [Tokens; 2]) -> [Tokens; 2] {
        let crosses = [self.vision_cross.as_ref().unwrap_or(&self.text_cross), &self.text_cross];
        [(0, 1, &self.vision), (1, 0, &self.text)].map(|(own, other, block)| {
            let source = crosses[other].input(streams[other].values());
            let readable = Mask::showing(streams[other].readable());
            streams[own].clone().map(|x| {
                let x = crosses[own].forward(x, |attention, x, skip| {
                    attention.forward([x, source.clone(), source], &readable, Some(skip))
                });
                let x = self.cross_feed_forwards.iter().fold(x, |x, both| both[own].transform(x));
                block.forward(x, &Context::new(streams[own].mask()))
            })
        })
    }
}

impl Fusion for CoAttention {
    fn profile(&self) -> FusionProfile {
        let mut profile = self.inlets.profile();
        profile.pooled_width = self.config.product.unwrap_or(profile.pooled_width);
        profile
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        let streams = [self.inlets.vision(&streams.vision), self.inlets.text(&streams.text)];
        let streams = self.input_norms.iter().fold(streams, |streams, norms| norms.forward(streams));
        let streams = self.layers.iter().fold(streams, |streams, layer| layer.forward(streams));
        let [vision, text] = self.output_norms.iter().fold(streams, |streams, norms| norms.forward(streams));
        let mut fused = Fused::from(Streams { vision, text, tags: None });
        if let Some([vision, text]) = &self.poolers {
            fused.pooled = relu(vision.forward(fused.streams.vision.mean())) * relu(text.forward(fused.pooled));
        }
        Ok(fused)
    }

    embeddings_and_spec!();
}
