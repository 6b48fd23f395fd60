use vlm_core::Result;

use super::{Adapter, Examples, GraphAdapterConfig, Method, Ridge};

/// GraphAdapter's share beside the regression's.
const GRAPH_WEIGHT: f32 = 1.0 / 3.0;

/// The default: a blend of zero-shot, [`Ridge`] regression and GraphAdapter, which needs no setting.
///
/// The regression finds out from the pictures how far the prompts can be trusted. It fits a class's
/// centre, and GraphAdapter its boundary, so they err on different pictures.
#[derive(Debug, Clone, Copy, Default)]
pub struct Auto;

impl Method for Auto {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        let (ridge, graph) = (Ridge.fit(examples)?, GraphAdapterConfig::new().fit(examples)?);
        Ok(Adapter::linear(ridge.weights + graph.weights * GRAPH_WEIGHT, ridge.bias))
    }
}
