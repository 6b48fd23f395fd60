use burn::config::Config;
use burn::module::Param;
use burn::tensor::{IndexingUpdateOp, Int, Tensor};
use vlm_core::ops::unit_length;
use vlm_core::{Error, Result, indices};

use super::{Adapter, Examples, Method, Schedule, ZeroShot};

/// Tip-Adapter: each training picture votes for its class, by its likeness, on top of zero-shot.
#[derive(Config, Debug)]
pub struct TipAdapterConfig {
    /// A vote's weight.
    #[config(default = 2.0)]
    pub vote_weight: f32,
    /// How quickly a vote fades as the cosine falls.
    #[config(default = 5.5)]
    pub sharpness: f32,
    /// How the stored pictures are trained, if they are.
    pub schedule: Option<Schedule>,
}

impl TipAdapterConfig {
    /// Tip-Adapter-F, which trains the stored pictures.
    pub fn trained() -> Self {
        Self::new().with_schedule(Some(Schedule::new(1e-3, 100).with_epsilon(1e-4)))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Cache {
    /// `[pictures, width]`.
    pub keys: Tensor<2>,
    pub labels: Tensor<1, Int>,
    /// `[pictures]`. A class with more pictures gets no more votes in all.
    pub weights: Tensor<1>,
    pub sharpness: f32,
}

impl Cache {
    pub fn add_votes(&self, logits: Tensor<2>, unit_pictures: Tensor<2>) -> Tensor<2> {
        let votes = ((unit_pictures.matmul(self.keys.clone().transpose()) - 1.0) * self.sharpness).exp()
            * self.weights.clone().unsqueeze();
        logits.select_assign(1, self.labels.clone(), votes, IndexingUpdateOp::Add)
    }
}

impl Method for TipAdapterConfig {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        Error::check_range("vote_weight", self.vote_weight, 0.0..=1e6)?;
        Error::check_range("sharpness", self.sharpness, 0.0..=1e3)?;
        let (zero_shot, first, [_, width]) = (ZeroShot.fit(examples)?, examples.first_view(), examples.dims());
        let views = examples.pictures().reshape([examples.views(), first.labels().len(), width]);
        let keys = unit_length(views.mean_dim(0).squeeze_dim(0));
        let cache = Cache {
            labels: indices(first.labels().iter().copied(), &keys.device()),
            weights: first.balance() * self.vote_weight,
            keys: keys.clone(),
            sharpness: self.sharpness,
        };
        let adapter = |keys: &Param<Tensor<2>>| Adapter {
            cache: Some(Cache { keys: keys.val(), ..cache.clone() }),
            ..zero_shot.clone()
        };
        match self.schedule {
            Some(schedule) => schedule.fit(Param::from_tensor(keys), adapter, examples),
            None => Ok(adapter(&Param::from_tensor(keys))),
        }
    }
}
