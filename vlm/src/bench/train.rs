use std::sync::{Mutex, PoisonError};

use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::layers::{Transformer, TransformerConfig};
use vlm_core::ops::Activation;
use vlm_core::{Init, Losses, Mean, Rng, Term, Tokens, Trainable};
use vlm_train::{TrainConfig, Trainer};

use super::{Call, Workload};
use crate::engine::Engine;
use crate::{Precision, Result};

const HEAD_WIDTH: usize = 64;

/// A transformer that learns to give zeros.
#[derive(Module, Debug)]
struct Student {
    transformer: Transformer,
}

impl Trainable for Student {
    type Batch = Tensor<3>;

    fn losses(&self, batch: &Tensor<3>, _: &mut Rng) -> vlm_core::Result<Losses> {
        let output = self.transformer.forward(Tokens::new(batch.clone()), None).values();
        let loss = Mean::of((output.clone() * output).flatten(0, 2)).into();
        Ok(Losses::new(vec![Term { name: "square".into(), weight: 1.0, loss }]).expect("there is a term"))
    }
}

struct Training {
    trainer: Mutex<Trainer<'static, Student>>,
    /// `[tokens, width]`.
    sample: [usize; 2],
}

pub(super) fn load(
    [depth, width, tokens]: [usize; 3],
    precision: Precision,
    engine: &Engine,
) -> Result<(Box<dyn Workload>, Precision)> {
    let mut config = TransformerConfig::pre_norm(width, width / HEAD_WIDTH, depth).with_output_norm(false);
    config.block.activation = Activation::GeluTanh;
    let student = Student { transformer: config.init(&mut Init::new(&engine.device, 0))? };
    let trainer = Trainer::new(student, TrainConfig::new(1 << 30).with_learning_rate(1e-4).with_warm_up(0.0))?;
    let trainer = trainer.with_precision(precision).with_threads(engine.workers.threads())?;
    let precision = trainer.precision();
    Ok((Box::new(Training { trainer: trainer.into(), sample: [tokens, width] }), precision))
}

impl Workload for Training {
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)> {
        let input = Init::new(&engine.device, 1).random([batch, self.sample[0], self.sample[1]], 1.0).val();
        Ok((
            Box::new(move || Ok(self.trainer.lock().unwrap_or_else(PoisonError::into_inner).step(&input).map(drop)?)),
            1,
        ))
    }
}
