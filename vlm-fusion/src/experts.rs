use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use vlm_core::layers::{Attention, FeedForward, Norm, Residual, TransformerConfig};
use vlm_core::settings::UNSET;
use vlm_core::{Error, Fused, Fusion, FusionProfile, Init, PartConfig, Result, Selection, Streams, Tokens, Widths};

use crate::inlets::{Inlets, embeddings_and_spec};

/// The settings of [`Experts`].
#[derive(Config, Debug)]
pub struct ExpertsConfig {
    /// The layers, each of which has a feed-forward network for each modality.
    pub transformer: TransformerConfig,
    /// How many of the last layers have a third one, for pairs.
    pub joint_depth: usize,
}

impl PartConfig for ExpertsConfig {
    const KIND: &'static str = "experts";

    fn template() -> Option<Self> {
        Some(Self::new(TransformerConfig::template(), UNSET))
    }
}

impl ExpertsConfig {
    /// Creates the fusion, for tokens of the given widths.
    ///
    /// # Errors
    ///
    /// If there is no layer, there are fewer than the joint ones, or a setting is invalid.
    pub fn init(&self, inputs: Widths, init: &mut Init) -> Result<Experts> {
        let &TransformerConfig { ref block, depth, input_norm, output_norm } = &self.transformer;
        self.transformer.check_depth(1)?;
        Error::check_range("joint_depth", self.joint_depth, 0..=depth)?;
        let layer = |number| {
            Ok(Layer {
                attention: block.attention(block.width, init)?,
                vision: block.feed_forward(init)?,
                text: block.feed_forward(init)?,
                joint: (number + self.joint_depth >= depth).then(|| block.feed_forward(init)).transpose()?,
            })
        };
        Ok(Experts {
            layers: (0..depth).map(layer).collect::<Result<_>>()?,
            inlets: Inlets::new(inputs, Widths::equal(block.width), init),
            modalities: init.random([2, block.width], 0.02),
            input_norm: input_norm.then(|| block.norm(init)),
            output_norm: output_norm.then(|| block.norm(init)),
            config: self.clone(),
        })
    }
}

/// VLMo's mixture of modality experts: one attention over all tokens, and a feed-forward network that each token's modality chooses.
///
/// In the last layers, the tokens of a pair all take the joint one. A text with no picture never does.
#[derive(Module, Debug)]
pub struct Experts {
    inlets: Inlets,
    /// For vision and text.
    modalities: Param<Tensor<2>>,
    input_norm: Option<Norm>,
    layers: Vec<Layer>,
    output_norm: Option<Norm>,
    #[module(skip)]
    config: ExpertsConfig,
}

#[derive(Module, Debug)]
struct Layer {
    attention: Residual<Attention>,
    vision: Residual<FeedForward>,
    text: Residual<FeedForward>,
    joint: Option<Residual<FeedForward>>,
}

impl Layer {
    /// The first `visual` positions are the picture's. `paired` is `[batch, 1]`.
    fn route(&self, x: Tensor<3>, visual: usize, paired: &Selection) -> Tensor<3> {
        let dims @ [batch, length, _] = x.dims();
        let own = |x: Tensor<3>| {
            let spans =
                [(&self.vision, 0, visual), (&self.text, visual, length - visual)].into_iter().filter(|it| it.2 > 0);
            Tensor::cat(
                spans.map(|(expert, start, length)| expert.transform(x.clone().narrow(1, start, length))).collect(),
                1,
            )
        };
        match (&self.joint, paired.count()) {
            (None, _) | (_, 0) => own(x),
            (Some(joint), count) if count == batch => joint.transform(x),
            (Some(joint), _) => {
                let rows = paired.to_tensor(&x.device()).unsqueeze_dim::<3>(2).expand(dims);
                own(x.clone()).mask_where(rows, joint.transform(x))
            }
        }
    }
}

impl Experts {
    fn marked(&self, tokens: Tokens, row: usize) -> Tokens {
        tokens.map(|x| x + self.modalities.val().narrow(0, row, 1).unsqueeze())
    }

    fn run(&self, tokens: Tokens, visual: usize, is_paired: impl Fn(usize) -> bool) -> Tokens {
        let (mask, paired) =
            (tokens.mask().clone(), Selection::from_fn([tokens.dims()[0], 1], |row, _| is_paired(row)));
        tokens.map(|x| {
            let x = self.input_norm.iter().fold(x, |x, norm| norm.forward(x));
            let x = self.layers.iter().fold(x, |x, it| it.route(it.attention.attend_within(x, &mask), visual, &paired));
            self.output_norm.iter().fold(x, |x, norm| norm.forward(x))
        })
    }
}

impl Fusion for Experts {
    fn profile(&self) -> FusionProfile {
        self.inlets.profile()
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        let (vision, text) =
            (self.marked(self.inlets.vision(&streams.vision), 0), self.marked(self.inlets.text(&streams.text), 1));
        let (cells, words, seen) = (vision.dims()[1], text.dims()[1], vision.real());
        let mixed = self.run(Tokens::join(&[&vision, &text])?, cells, |row| seen.row(row).contains(&true)).values();
        let vision = vision.map(|_| mixed.clone().narrow(1, 0, cells));
        Ok(Streams { vision, text: text.map(|_| mixed.narrow(1, cells, words)), tags: None }.into())
    }

    fn vision_alone(&self, vision: &Tokens) -> Result<Tokens> {
        Ok(self.run(self.marked(self.inlets.vision(vision), 0), vision.dims()[1], |_| false))
    }

    fn text_alone(&self, text: &Tokens) -> Result<Tokens> {
        Ok(self.run(self.marked(self.inlets.text(text), 1), 0, |_| false))
    }

    embeddings_and_spec!();
}
