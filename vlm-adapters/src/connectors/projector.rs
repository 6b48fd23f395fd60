use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig, Norm};
use vlm_core::ops::{self, Activation};
use vlm_core::{Connector, Error, Init, Layout, Result, Text, Tokens, VisionEncoder, Visual};

/// The settings of a [`Projector`].
#[derive(Config, Debug)]
pub struct ProjectorConfig {
    /// The width of the vision encoder's tokens.
    pub inputs: usize,
    /// The language model's width.
    pub outputs: usize,
    /// The number of linear maps. One is a linear connector, and two are LLaVA-1.5's MLP.
    #[config(default = 1)]
    pub depth: usize,
    /// What comes between the maps.
    #[config(default = "Activation::Gelu")]
    pub activation: Activation,
    /// Whether the maps have biases.
    #[config(default = true)]
    pub bias: bool,
    /// Pixel shuffle: the side of the squares of patches that first become one token each.
    #[config(default = 1)]
    pub shuffle: usize,
    /// Whether a layer norm comes before the maps.
    #[config(default = false)]
    pub norm: bool,
}

impl ProjectorConfig {
    /// Creates the connector.
    ///
    /// # Errors
    ///
    /// If a size is out of range.
    pub fn init(&self, init: &mut Init) -> Result<Projector> {
        Error::check_range("depth", self.depth, 1..=64)?;
        Error::check_range("shuffle", self.shuffle, 1..=64)?;
        Error::check_sizes(&[("inputs", self.inputs), ("outputs", self.outputs)])?;
        let inputs = |layer| if layer == 0 { self.inputs * self.shuffle.pow(2) } else { self.outputs };
        let layers =
            (0..self.depth).map(|layer| LinearConfig::new(inputs(layer), self.outputs).with_bias(self.bias).init(init));
        let layers = layers.collect();
        Ok(Projector { norm: self.norm.then(|| Norm::new(inputs(0), 1e-5, init)), layers, config: self.clone() })
    }
}

/// A connector that maps each patch by itself: linearly or by an MLP, after an optional pixel shuffle.
#[derive(Module, Debug)]
pub struct Projector {
    norm: Option<Norm>,
    layers: Vec<Linear>,
    #[module(skip)]
    config: ProjectorConfig,
}

impl Projector {
    /// The patches among `tokens`, with each square of them as one: `[pictures, squares, shuffle² × inputs]`.
    pub(super) fn shuffle(&self, tokens: &Tokens) -> Result<Tensor<3>> {
        super::check_width(tokens, self.config.inputs)?;
        let (patches, side) = (tokens.content(), self.config.shuffle);
        let [pictures, length, width] = patches.dims();
        match *patches.layout() {
            _ if side == 1 => Ok(patches.values()),
            Layout::Grid { rows, cols, .. } if rows % side == 0 && cols % side == 0 => {
                let squares =
                    patches.values().reshape([pictures * length / cols / side, side, cols / side, side * width]);
                Ok(squares.swap_dims(1, 2).reshape([pictures, length / (side * side), side * side * width]))
            }
            ref other => Err(Error::Shape(format!("{other:?} does not divide into squares of {side}×{side} tokens"))),
        }
    }
}

impl Connector for Projector {
    fn look(&self, encoder: &dyn VisionEncoder, pictures: &Visual) -> Result<Tensor<3>> {
        self.shuffle(&encoder.encode(pictures, None)?)
    }

    fn connect(&self, seen: Tensor<3>, _: Option<&Text>) -> Result<Tensor<3>> {
        let activation = |layer| (layer + 1 < self.layers.len()).then_some(self.config.activation);
        let layers = self.layers.iter().enumerate().map(|(index, layer)| layer.fused(activation(index), None));
        Ok(ops::linear(self.norm.iter().fold(seen, |x, norm| norm.forward(x)), &layers.collect::<Vec<_>>()))
    }

    fn seen_length(&self, _: usize, patches: usize) -> usize {
        patches / self.config.shuffle.pow(2)
    }
}
