use burn::config::Config;
use burn::module::Module;
use burn::tensor::{Tensor, TensorData};
use vlm_core::{Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Rating, Result, Rng, indices};

use crate::heads::{Head, HeadConfig};
use crate::losses;

/// The settings of [`Regression`].
#[derive(Config, Debug)]
pub struct RegressionConfig {
    /// The head's layers.
    #[config(default = "HeadConfig::new()")]
    pub head: HeadConfig,
}

impl PartConfig for RegressionConfig {
    const KIND: &'static str = "regression";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for RegressionConfig {
    type Objective = Regression;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<Regression> {
        Ok(Regression { head: self.head.init(1, model.fusion.pooled_width, 1, init)? })
    }
}

/// Predicts each sample's [`Rating`], by squared error. Its metric, `error`, is the mean absolute one.
#[derive(Module, Debug)]
pub struct Regression {
    head: Head,
}

impl Regression {
    /// The predictions, `[batch, 1]`.
    ///
    /// # Errors
    ///
    /// If the model fails.
    pub fn predict(&self, pass: &Pass) -> Result<Tensor<2>> {
        Ok(self.head.forward(pass.fused()?.pooled))
    }
}

impl Objective for Regression {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let rated = pass.batch().optional_field::<Rating>().enumerate().filter_map(|(row, it)| Some((row, it?.0)));
        let ((rows, ratings), device): ((Vec<_>, Vec<_>), _) = (rated.unzip(), pass.device());
        if rows.is_empty() {
            return Ok(super::unlabelled("error", &device));
        }
        let targets = Tensor::from_data(TensorData::new(ratings, [rows.len(), 1]), &device);
        let predictions = self.predict(pass)?.select(0, indices(rows, &device));
        let error = Mean::of((predictions.clone() - targets.clone()).abs().squeeze_dim(1));
        Ok(Loss::from(Mean::of(losses::squared_error(predictions, targets))).with_metric("error", error))
    }
}
