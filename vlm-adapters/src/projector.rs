use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::{Linear, LinearConfig};
use vlm_core::ops::{self, Activation};
use vlm_core::{Error, Init, Result};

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
        Ok(Projector { layers: layers.collect(), config: self.clone() })
    }
}

/// A connector, which turns a picture's tokens into a language model's: linear or an MLP, after an optional pixel shuffle.
#[derive(Module, Debug)]
pub struct Projector {
    layers: Vec<Linear>,
    #[module(skip)]
    config: ProjectorConfig,
}

impl Projector {
    /// How many patches become one token.
    pub fn patches_per_token(&self) -> usize {
        self.config.shuffle.pow(2)
    }

    /// The first half of the work: a grid of `[pictures, rows, cols, inputs]` as `[pictures, tokens, shuffle² × inputs]`.
    ///
    /// # Errors
    ///
    /// If the grid has another width, or does not divide into squares.
    pub fn group(&self, grid: Tensor<4>) -> Result<Tensor<3>> {
        let (dims @ [pictures, rows, cols, width], side) = (grid.dims(), self.config.shuffle);
        if width != self.config.inputs || rows % side != 0 || cols % side != 0 {
            let inputs = self.config.inputs;
            return Err(Error::Shape(format!(
                "a grid of {dims:?} is not squares of {side}×{side} tokens of width {inputs}"
            )));
        }
        let squares = grid.reshape([pictures * rows / side, side, cols / side, side * width]).swap_dims(1, 2);
        Ok(squares.reshape([pictures, rows * cols / (side * side), side * side * width]))
    }

    /// The second half, on each token by itself: to `[pictures, tokens, outputs]`.
    pub fn project(&self, grouped: Tensor<3>) -> Tensor<3> {
        let activation = |layer| (layer + 1 < self.layers.len()).then_some(self.config.activation);
        let layers = self.layers.iter().enumerate().map(|(index, layer)| layer.fused(activation(index), None));
        ops::linear(grouped, &layers.collect::<Vec<_>>())
    }
}
