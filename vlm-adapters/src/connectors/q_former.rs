use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, module};
use vlm_core::layers::{Attention, BlockConfig, FeedForward, Linear, LinearConfig, Norm, NormPlacement, Residual};
use vlm_core::{Connector, Error, Init, Mask, Result, Text, Tokens, VisionEncoder, Visual};

/// The settings of a [`QFormer`]. The defaults are InstructBLIP's.
#[derive(Config, Debug)]
pub struct QFormerConfig {
    /// The width of the vision encoder's tokens.
    pub inputs: usize,
    /// The language model's width.
    pub outputs: usize,
    /// The sizes of its layers. They normalise last, as BERT's do, whatever this says.
    #[config(default = "BlockConfig::new(768, 12, 3072).with_norm_epsilon(1e-12)")]
    pub block: BlockConfig,
    /// The number of layers.
    #[config(default = 12)]
    pub depth: usize,
    /// The number of learned queries, and so of the tokens that it gives.
    #[config(default = 32)]
    pub queries: usize,
    /// The queries read the picture in the first of each run of this many layers.
    #[config(default = 2)]
    pub cross_attention_every: usize,
    /// The number of token ids in questions.
    #[config(default = 30522)]
    pub vocabulary: usize,
    /// The most tokens in a question.
    #[config(default = 512)]
    pub max_length: usize,
}

impl QFormerConfig {
    /// Creates the connector.
    ///
    /// # Errors
    ///
    /// If a size is out of range, or the block's settings are invalid.
    pub fn init(&self, init: &mut Init) -> Result<QFormer> {
        Error::check_range("depth", self.depth, 1..=1024)?;
        Error::check_sizes(&[
            ("outputs", self.outputs),
            ("queries", self.queries),
            ("cross_attention_every", self.cross_attention_every),
            ("vocabulary", self.vocabulary),
            ("max_length", self.max_length),
        ])?;
        let (block, width) = (self.block.clone().with_norm_placement(NormPlacement::Post), self.block.width);
        let layer = |index: usize| {
            let reads_picture = index.is_multiple_of(self.cross_attention_every);
            Ok(Layer {
                attention: block.attention(width, init)?,
                cross_attention: reads_picture.then(|| block.attention(self.inputs, init)).transpose()?,
                query_network: block.feed_forward(init)?,
                text_network: block.feed_forward(init)?,
            })
        };
        Ok(QFormer {
            layers: (0..self.depth).map(layer).collect::<Result<_>>()?,
            queries: init.random([self.queries, width], 0.02),
            word_embeddings: init.random([self.vocabulary, width], 0.02),
            position_embeddings: init.random([self.max_length, width], 0.02),
            input_norm: block.norm(init),
            projection: LinearConfig::new(width, self.outputs).init(init),
            inputs: self.inputs,
        })
    }
}

/// A connector whose learned queries read a picture, and give a fixed number of tokens: BLIP-2's Q-Former. Given a
/// question, as in InstructBLIP, they attend to its words too, and so draw what bears on it.
#[derive(Module, Debug)]
pub struct QFormer {
    queries: Param<Tensor<2>>,
    word_embeddings: Param<Tensor<2>>,
    position_embeddings: Param<Tensor<2>>,
    input_norm: Norm,
    layers: Vec<Layer>,
    projection: Linear,
    inputs: usize,
}

/// Queries and words share the self-attention, and then go their own ways.
#[derive(Module, Debug)]
struct Layer {
    attention: Residual<Attention>,
    cross_attention: Option<Residual<Attention>>,
    query_network: Residual<FeedForward>,
    text_network: Residual<FeedForward>,
}

impl QFormer {
    fn embed(&self, question: &Text, pictures: usize) -> Result<Tokens> {
        let (words, positions) = (self.word_embeddings.val(), self.position_embeddings.val());
        let [rows, length] = question.dims();
        Error::check_range("the question's length", length, 1..=positions.dims()[0])?;
        let ids = question.ids(words.dims()[0], &words.device())?;
        let tokens = question.tokens(module::embedding(words, ids) + positions.narrow(0, 0, length).unsqueeze())?;
        Ok(if rows == 1 { tokens.rows(&vec![0; pictures]) } else { tokens })
    }
}

impl Connector for QFormer {
    fn look(&self, encoder: &dyn VisionEncoder, pictures: &Visual) -> Result<Tensor<3>> {
        let tokens = encoder.encode(pictures, None)?;
        super::check_width(&tokens, self.inputs).map(|()| tokens.values())
    }

    fn connect(&self, seen: Tensor<3>, question: Option<&Text>) -> Result<Tensor<3>> {
        let ([pictures, ..], [count, width]) = (seen.dims(), self.queries.lazy_shape().dims());
        let mut tokens = Tokens::new(self.queries.val().unsqueeze::<3>().expand([pictures, count, width]));
        if let Some(question) = question {
            tokens = Tokens::join(&[&tokens, &self.embed(question, pictures)?])?;
        }
        let (mut x, words) = (self.input_norm.forward(tokens.values()), tokens.dims()[1] - count);
        for (index, layer) in self.layers.iter().enumerate() {
            let mixed = layer.attention.attend_within(x, tokens.mask());
            let queries = layer.cross_attention.iter().fold(mixed.clone().narrow(1, 0, count), |queries, cross| {
                cross.attend_to(queries, seen.clone(), &Mask::default())
            });
            x = layer.query_network.transform(queries);
            if words > 0 && index + 1 < self.layers.len() {
                x = Tensor::cat(vec![x, layer.text_network.transform(mixed.narrow(1, count, words))], 1);
            }
        }
        Ok(self.projection.forward(x))
    }

    fn seen_length(&self, leading: usize, patches: usize) -> usize {
        leading + patches
    }

    fn connected_length(&self, _: usize) -> usize {
        self.queries.lazy_shape()[0]
    }
}
