use vlm_adapters::{Examples, GraphAdapterConfig, Method, Schedule};
use vlm_core::Rng;

use super::{Call, Workload};
use crate::Result;
use crate::engine::Engine;

const CLASSES: usize = 1000;
const SHOTS: usize = 16;
const WIDTH: usize = 768;

pub(super) fn load(engine: &Engine) -> Result<Box<dyn Workload>> {
    let rng = &mut Rng::with_seed(0);
    let [prompts, pictures] = [1, SHOTS].map(|count| {
        let mut vector = || (0..WIDTH).map(|_| rng.f32() - 0.5).collect::<Vec<_>>();
        (0..CLASSES).map(|_| (0..count).map(|_| vector()).collect()).collect::<Vec<Vec<_>>>()
    });
    Ok(Box::new(Examples::new(&prompts, &pictures, 100.0, &engine.device)?))
}

/// One epoch, with the closed form's own cost spread over its steps.
impl Workload for Examples {
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)> {
        let method = GraphAdapterConfig::new().with_schedule(Schedule::new(1e-3, 1).with_batch_size(batch));
        Ok((Box::new(move || Ok(engine.run(|| method.fit(self).map(drop))?)), self.labels().len().div_ceil(batch)))
    }
}
