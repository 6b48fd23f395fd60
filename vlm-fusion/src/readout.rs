use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::{BlockConfig, Linear, LinearConfig, Norm, Pooling, PoolingConfig};
use vlm_core::{Error, Init, Position, Result, Tokens};

/// How one side of a dual encoder turns its tokens into one vector.
#[derive(Config, Debug)]
pub struct ReadoutConfig {
    /// Reduces the tokens to one.
    pub pooling: PoolingConfig,
    /// The width that the pooled token is projected to, if it is projected.
    pub projection: Option<usize>,
    /// Whether the projection has a bias.
    #[config(default = false)]
    pub projection_bias: bool,
    /// The epsilon of a layer norm on the pooled token, if there is one.
    pub norm_epsilon: Option<f64>,
}

impl ReadoutConfig {
    pub(crate) fn template() -> Self {
        Self::new(PoolingConfig::Attention(BlockConfig::template()))
    }

    pub(crate) fn init(&self, token_width: usize, init: &mut Init) -> Result<Readout> {
        let width = self.projection.unwrap_or(token_width);
        Error::check_sizes(&[("projection", width)])?;
        let projection = LinearConfig::new(token_width, width).with_bias(self.projection_bias);
        Ok(Readout {
            pooling: self.pooling.init(token_width, init)?,
            norm: self.norm_epsilon.map(|epsilon| Norm::new(token_width, epsilon, init)),
            projection: self.projection.map(|_| projection.init(init)),
            token_width,
            config: self.clone(),
        })
    }
}

#[derive(Module, Debug)]
pub(crate) struct Readout {
    pooling: Pooling,
    norm: Option<Norm>,
    projection: Option<Linear>,
    pub token_width: usize,
    #[module(skip)]
    pub config: ReadoutConfig,
}

impl Readout {
    pub fn of_mean(projection: Option<Linear>, token_width: usize, width: usize) -> Self {
        let config = ReadoutConfig::new(PoolingConfig::Mean).with_projection(projection.as_ref().map(|_| width));
        Self {
            pooling: Pooling::default(),
            norm: None,
            projection,
            token_width,
            config: config.with_projection_bias(true),
        }
    }

    pub fn width(&self) -> usize {
        self.config.projection.unwrap_or(self.token_width)
    }

    pub fn position(&self) -> Option<Position> {
        self.pooling.position()
    }

    pub fn forward(&self, tokens: &Tokens) -> Tensor<2> {
        let pooled = self.norm.iter().fold(self.pooling.forward(tokens), |x, norm| norm.forward(x));
        self.projection.iter().fold(pooled, |x, projection| projection.forward(x)).squeeze_dim(1)
    }

    /// Checks that the two sides' vectors can be compared.
    pub fn check_pair(vision: &Self, text: &Self) -> Result<()> {
        let (vision, text) = (vision.width(), text.width());
        if vision == text {
            return Ok(());
        }
        let problem = format!("must give both sides one width, not {vision} for pictures and {text} for texts");
        Err(Error::Config { field: "projection", problem })
    }
}
