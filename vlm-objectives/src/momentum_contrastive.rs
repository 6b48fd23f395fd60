use burn::config::Config;
use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use vlm_core::layers::Similarity;
use vlm_core::{
    Error, Init, Loss, Mean, Objective, ObjectiveConfig, PartConfig, Pass, Profile, Result, Rng, Statistic,
};

use crate::distillation::{Distillation, DistillationConfig};

/// ALBEF's least temperature is 0.001.
const MAX_SCALE: f32 = 1000.0;

/// The settings of [`MomentumContrastive`].
#[derive(Config, Debug)]
pub struct MomentumContrastiveConfig {
    /// How many embeddings of each modality are kept from earlier steps.
    #[config(default = 65_536)]
    pub queue: usize,
    /// The teacher, and its part in the targets.
    #[config(default = "DistillationConfig::new()")]
    pub distillation: DistillationConfig,
}

impl PartConfig for MomentumContrastiveConfig {
    const KIND: &'static str = "momentum-contrastive";

    fn template() -> Option<Self> {
        Some(Self::new())
    }
}

impl ObjectiveConfig for MomentumContrastiveConfig {
    type Objective = MomentumContrastive;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<MomentumContrastive> {
        Error::check_range("queue", self.queue, 1..=1 << 20)?;
        let shape = [self.queue, model.embedding_width()?];
        Ok(MomentumContrastive {
            similarity: Similarity::for_softmax(init),
            queues: [(); 2].map(|()| Statistic::new(init.random(shape, 1.0))),
            distillation: self.distillation.init(init)?,
        })
    }
}

/// ALBEF's contrast: each picture picks its text, and each text its picture, among a teacher's embeddings of the batch and a queue of
/// earlier ones. Its metric, `accuracy`, is the share of picks within the batch that are true.
#[derive(Module, Debug)]
pub struct MomentumContrastive {
    similarity: Similarity,
    /// Of pictures and of texts, the newest first.
    queues: [Statistic<2>; 2],
    distillation: Distillation,
}

impl MomentumContrastive {
    /// The learned scale.
    pub fn similarity(&self) -> &Similarity {
        &self.similarity
    }

    /// The teacher's embeddings of earlier pictures and of earlier texts, the newest first: each `[queue, width]`.
    pub fn queues(&self) -> [Tensor<2>; 2] {
        self.queues.each_ref().map(Statistic::val)
    }
}

impl Objective for MomentumContrastive {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let (own, taught) = (pass.embeddings()?, pass.teacher().embeddings()?.map(Tensor::detach));
        let (size, pairs) = (pass.batch().size(), pass.batch().true_pairs().to_tensor(&pass.device()).float());
        let [(first, first_right), (second, second_right)] =
            [(0, 1, pairs.clone()), (1, 0, pairs.transpose())].map(|(asking, other, pairs)| {
                let queue = self.queues[other].val();
                let (kept, candidates) = (queue.dims()[0], Tensor::cat(vec![taught[other].clone(), queue], 0));
                let logits = self.similarity.logits(own[asking].clone(), candidates.clone());
                if logits.is_tracked() {
                    self.queues[other].propose(candidates.clone().narrow(0, 0, kept));
                }
                let is_right =
                    pairs.clone().gather(1, logits.clone().detach().narrow(1, 0, size).argmax(1)).squeeze_dim(1);
                let likelihoods = log_softmax(logits.clone(), 1).narrow(1, 0, size);
                let on_truth = -((likelihoods * pairs.clone()).sum_dim(1) / pairs.sum_dim(1)).squeeze_dim(1);
                (
                    self.distillation.mix(on_truth, logits, self.similarity.logits(taught[asking].clone(), candidates)),
                    is_right,
                )
            });
        let accuracy = Mean::of(Tensor::cat(vec![first_right, second_right], 0));
        Ok(Loss::from(Mean::of((first + second) / 2.0)).with_metric("accuracy", accuracy))
    }

    fn teacher_momentum(&self) -> Option<f32> {
        Some(self.distillation.config.momentum)
    }

    fn after_step(&mut self) {
        self.similarity.limit_scale(MAX_SCALE);
    }
}
