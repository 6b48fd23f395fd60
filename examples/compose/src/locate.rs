//! An objective with a head of its own: say where the captioned shape is.

use vlm::burn::tensor::TensorData;
use vlm::compose::heads::Head;
use vlm::compose::*;

/// A sample's field: its shape's centre, across and down, as fractions.
pub struct Centre(pub [f32; 2]);

#[derive(Config, Debug)]
pub struct LocateConfig {
    /// The head's inner width.
    #[config(default = 32)]
    hidden_width: usize,
}

impl PartConfig for LocateConfig {
    const KIND: &'static str = "locate";
}

impl ObjectiveConfig for LocateConfig {
    type Objective = Locate;

    fn init(&self, model: &Profile, init: &mut Init) -> Result<Locate> {
        Ok(Locate { head: Head::new(model.fusion.pooled_width, self.hidden_width, 2, init)? })
    }
}

#[derive(Module, Debug)]
pub struct Locate {
    head: Head,
}

impl Objective for Locate {
    fn loss(&self, pass: &Pass, _: &mut Rng) -> Result<Loss> {
        let centres = pass.batch().field::<Centre>()?.iter().flat_map(|centre| centre.0).collect();
        let guesses = self.head.forward(pass.fused()?.pooled);
        let centres = Tensor::from_data(TensorData::new::<f32, _>(centres, guesses.dims()), &pass.device());
        let errors = losses::squared_error(guesses, centres);
        let pixels_off = Mean::of(errors.clone().sqrt() * shapes::SIDE as f32);
        Ok(Loss::from(Mean::of(errors)).with_metric("pixels", pixels_off))
    }
}
