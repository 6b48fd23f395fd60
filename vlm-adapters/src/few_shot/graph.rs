use burn::config::Config;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use burn::tensor::activation::sigmoid;
use vlm_core::ops::cosines;
use vlm_core::{Error, Init, Result, indices};

use super::{Adapter, Examples, Method, Schedule};

/// The settings of a [`GraphAdapter`]. The defaults are the released code's, but with one graph over all classes.
#[derive(Config, Debug)]
pub struct GraphAdapterConfig {
    /// α: the share of the prompt itself in a class's vector. With 1, nothing is adapted.
    #[config(default = 0.6)]
    pub residual_weight: f32,
    /// β: the textual graph's share beside the visual one's. With 1 or 0, one graph is used alone.
    #[config(default = 0.7)]
    pub textual_weight: f32,
    /// Whether an edge with a negative cosine is dropped.
    #[config(default = true)]
    pub clip_edges: bool,
    /// Whether the identity that is added to the degrees is added to the edges too.
    #[config(default = true)]
    pub self_loops: bool,
    /// Whether each class has a bias in each graph.
    #[config(default = true)]
    pub bias: bool,
    /// The number of graphs that the classes are dealt into, whose outputs are averaged.
    #[config(default = 1)]
    pub groups: usize,
    /// How it is trained.
    #[config(default = "Schedule::new(1e-3, 100)")]
    pub schedule: Schedule,
}

impl GraphAdapterConfig {
    /// As the paper's formula has it.
    pub fn published() -> Self {
        Self::new().with_clip_edges(false).with_self_loops(false).with_bias(false)
    }

    /// As its authors' code has it.
    pub fn released() -> Self {
        Self::new().with_groups(4)
    }

    /// Creates the module from each class's mean prompt and mean picture, both `[classes, width]`.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, the shapes differ, or unclipped edges leave a node with no positive degree.
    pub fn init(&self, prompts: Tensor<2>, pictures: Tensor<2>, init: &mut Init) -> Result<GraphAdapter> {
        Error::check_range("residual_weight", self.residual_weight, 0.0..=1.0)?;
        Error::check_range("textual_weight", self.textual_weight, 0.0..=1.0)?;
        Error::check_range("groups", self.groups, 1..=prompts.dims()[0])?;
        if pictures.dims() != prompts.dims() {
            return Err(Error::Shape(format!(
                "mean pictures {:?} do not go with prompts {:?}",
                pictures.dims(),
                prompts.dims()
            )));
        }
        let (prompts, pictures) = (prompts.without_autodiff(), pictures.without_autodiff());
        Ok(GraphAdapter {
            textual: self.convolution(&prompts, &prompts, init)?,
            visual: self.convolution(&prompts, &pictures, init)?,
            prompts,
            residual_weight: self.residual_weight,
            textual_weight: self.textual_weight,
        })
    }

    fn convolution(&self, queries: &Tensor<2>, nodes: &Tensor<2>, init: &mut Init) -> Result<GraphConvolution> {
        let [classes, width] = queries.dims();
        let group = |group| nodes.clone().select(0, indices((group..classes).step_by(self.groups), &nodes.device()));
        let messages =
            (0..self.groups).map(|index| self.messages(queries.clone(), group(index))).collect::<Result<_>>()?;
        Ok(GraphConvolution {
            // Uniform within ±1/√width.
            weight: init.random([width, width], (3.0 * width as f32).sqrt().recip()),
            bias: self.bias.then(|| init.constant([classes, width], 0.0)),
            messages: Tensor::cat(messages, 0),
        })
    }

    /// What each query receives as a further node of the graph over `nodes`: its row of `D^-½ A D^-½ X`.
    ///
    /// That row is all that is read, and the graph never changes, so no graph is ever built.
    fn messages(&self, queries: Tensor<2>, nodes: Tensor<2>) -> Result<Tensor<2>> {
        let edges = |from: &Tensor<2>| {
            let cosines = cosines(from.clone(), nodes.clone());
            if self.clip_edges { cosines.clamp_min(0.0) } else { cosines }
        };
        let links = edges(&queries);
        let query_degrees = links.clone().sum_dim(1) + 2.0;
        // A node's degree counts its link to the query too.
        let node_degrees = edges(&nodes).sum_dim(0) + 1.0 + links.clone();
        if query_degrees.clone().min().min_pair(node_degrees.clone().min()).into_scalar::<f32>() <= 0.0 {
            return Err(Error::Config {
                field: "clip_edges",
                problem: "must be true, since these classes' edges sum to below zero".into(),
            });
        }
        let own_weight = if self.self_loops { 2.0 } else { 1.0 };
        Ok(queries * own_weight / query_degrees.clone() + (links / (query_degrees * node_degrees).sqrt()).matmul(nodes))
    }
}

/// GraphAdapter: refines each class's prompt by one graph convolution over the classes' prompts,
/// and one over their mean pictures.
#[derive(Module, Debug)]
pub struct GraphAdapter {
    textual: GraphConvolution,
    visual: GraphConvolution,
    prompts: Tensor<2>,
    residual_weight: f32,
    textual_weight: f32,
}

#[derive(Module, Debug)]
struct GraphConvolution {
    weight: Param<Tensor<2>>,
    bias: Option<Param<Tensor<2>>>,
    /// `[groups × classes, width]`.
    messages: Tensor<2>,
}

impl GraphAdapter {
    /// Each class's adapted vector, `[classes, width]`. A picture is scored by its cosine with them.
    pub fn forward(&self) -> Tensor<2> {
        let [classes, _] = self.prompts.dims();
        let graphs = self.textual.forward(classes) * self.textual_weight
            + self.visual.forward(classes) * (1.0 - self.textual_weight);
        self.prompts.clone() * self.residual_weight + graphs * (1.0 - self.residual_weight)
    }
}

impl GraphConvolution {
    fn forward(&self, classes: usize) -> Tensor<2> {
        let [rows, width] = self.messages.dims();
        let by_group = self.messages.clone().matmul(self.weight.val()).reshape([rows / classes, classes, width]);
        let by_group = self.bias.iter().fold(by_group, |x, bias| x + bias.val().unsqueeze());
        // This is tanh, which the CPU backend computes several times more slowly than a sigmoid.
        sigmoid(by_group * 2.0).mean_dim(0).squeeze_dim(0) * 2.0 - 1.0
    }
}

impl Method for GraphAdapterConfig {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        let (prompts, pictures) = (examples.mean_prompts(), examples.class_means(examples.pictures()));
        let init = &mut Init::new(&prompts.device(), self.schedule.seed);
        let graphs = self.init(prompts, pictures, init)?;
        self.schedule.fit(graphs, |graphs| Adapter::cosine(graphs.forward(), examples.scale()), examples)
    }
}
