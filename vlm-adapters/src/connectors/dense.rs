use std::num::NonZeroUsize;

use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::{Connector, Error, Init, Result, Text, Tokens, VisionEncoder, Visual};

use super::{Projector, ProjectorConfig};
use crate::Aggregation;

/// How a [`DenseConnector`] adds an encoder's earlier states to its last. State `n` follows `n` blocks.
#[derive(Config, Debug, PartialEq)]
pub enum Integration {
    /// STI: as further tokens, each the mean of a run of patches. As published, states 7 and 15 with a stride of 8.
    SparseTokens {
        /// The earlier states.
        states: Vec<usize>,
        /// The length of a run.
        stride: NonZeroUsize,
    },
    /// SCI: as further channels. As published, states 7 and 15.
    SparseChannels {
        /// The earlier states.
        states: Vec<usize>,
    },
    /// DCI: the mean of each of some equal runs of all the states, as further channels. What is left over joins none.
    DenseChannels {
        /// The number of runs; as published, 2.
        groups: NonZeroUsize,
    },
}

/// The settings of a [`DenseConnector`].
#[derive(Config, Debug)]
pub struct DenseConnectorConfig {
    /// What is added to the last state.
    pub integration: Integration,
    /// The maps that follow. Its `inputs` is the encoder's width, whatever channels are added.
    pub projector: ProjectorConfig,
}

impl DenseConnectorConfig {
    /// Creates the connector.
    ///
    /// # Errors
    ///
    /// If a size is out of range.
    pub fn init(&self, init: &mut Init) -> Result<DenseConnector> {
        let added = match &self.integration {
            Integration::SparseTokens { .. } => 0,
            Integration::SparseChannels { states } => states.len(),
            Integration::DenseChannels { groups } => groups.get(),
        };
        let inputs = self.projector.inputs.saturating_mul(added.saturating_add(1));
        let projector = ProjectorConfig { inputs, ..self.projector }.init(init)?;
        Ok(DenseConnector { projector, integration: self.integration.clone() })
    }
}

/// The Dense Connector: a [`Projector`] that reads several of the encoder's layers, and has no other parameter.
#[derive(Module, Debug)]
pub struct DenseConnector {
    projector: Projector,
    #[module(skip)]
    integration: Integration,
}

impl Connector for DenseConnector {
    fn look(&self, encoder: &dyn VisionEncoder, pictures: &Visual) -> Result<Tensor<3>> {
        let all = encoder.encode_layers(pictures)?;
        let last = all.last().ok_or_else(|| Error::Shape("the encoder gave no state".into()))?;
        let state = |&index: &usize| Error::check_range("states", index, 0..=all.len() - 1).map(|()| &all[index]);
        let widened = |added: Vec<Tensor<3>>| {
            self.projector.shuffle(&last.clone().map(|last| Tensor::cat([vec![last], added].concat(), 2)))
        };
        match &self.integration {
            Integration::SparseTokens { states, stride } => {
                let mut tokens = vec![self.projector.shuffle(last)?];
                let [pictures, _, width] = tokens[0].dims().map(|size| size as i32);
                for index in states {
                    let patches = self.projector.shuffle(state(index)?)?;
                    let pooled = Aggregation::Pooled { stride: *stride, mean: true }.apply(patches)?;
                    tokens.push(pooled.reshape([pictures, -1, width]));
                }
                Ok(Tensor::cat(tokens, 1))
            }
            Integration::SparseChannels { states } => {
                widened(states.iter().map(|index| state(index).map(Tokens::values)).collect::<Result<_>>()?)
            }
            &Integration::DenseChannels { groups } => {
                Error::check_range("groups", groups.get(), 1..=all.len())?;
                let mean =
                    |run: &[Tokens]| Some(run.iter().map(Tokens::values).reduce(Tensor::add)? / run.len() as f32);
                widened(all.chunks(all.len() / groups).take(groups.get()).filter_map(mean).collect())
            }
        }
    }

    fn connect(&self, seen: Tensor<3>, question: Option<&Text>) -> Result<Tensor<3>> {
        self.projector.connect(seen, question)
    }

    fn seen_length(&self, leading: usize, patches: usize) -> usize {
        let own = self.projector.seen_length(leading, patches);
        match &self.integration {
            Integration::SparseTokens { states, stride } => own + states.len() * (own / *stride),
            _ => own,
        }
    }
}
