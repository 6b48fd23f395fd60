use vlm_data::picture::{Pixels, Size};
use vlm_data::text::TokenIds;
use vlm_encoders::PatchEncoder;
use vlm_models::{Network, Pretrained, random_network};

use super::{Call, Case, Weights, Workload};
use crate::engine::{Encode, Engine};
use crate::{LoadOptions, Precision, Result, Towers};

pub(super) fn load(
    case: Case,
    weights: Weights,
    options: &LoadOptions,
    engine: &Engine,
) -> Result<(Box<dyn Workload>, Precision)> {
    let (towers, precision) = (if case == Case::Image { Towers::Image } else { Towers::Text }, options.precision);
    let network = match weights {
        Weights::Pretrained(model) => {
            let model = Pretrained::load(&options.files(model)?, towers, &engine.device)?;
            engine.run(|| model.pack(precision)).network().clone()
        }
        Weights::Random(model) => {
            let files = model.map(|model| options.files(model)).transpose()?;
            engine.run(|| random_network(files.as_ref(), towers, precision, &engine.device))?
        }
    };
    Ok((Box::new(network), precision))
}

impl Workload for Network {
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)> {
        fn call<'a, E: Encode>(tower: &'a E, inputs: Vec<E::Prepared>, engine: &'a Engine) -> Call<'a> {
            Box::new(move || engine.run_prepared(tower, &inputs))
        }

        let call = match (self.vision(), self.text()) {
            (Some(tower), _) => {
                let side = tower.encoder().downcast_ref().map_or(224, PatchEncoder::image_size) as u32;
                let pixels = Pixels::from_fn(Size { width: side, height: side }, |channel, y, x| {
                    ((channel + x * y) as f32).sin()
                });
                call(tower, vec![pixels; batch], engine)
            }
            (_, tower) => {
                let tower = tower.expect("one tower is loaded");
                call(tower, vec![TokenIds::between(0, vec![0; tower.tokens().saturating_sub(2)], 0); batch], engine)
            }
        };
        Ok((call, batch))
    }
}
