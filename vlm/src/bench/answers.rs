use std::sync::{Mutex, PoisonError};

use burn::tensor::Tensor;
use vlm_core::{Cache, Init, Tokens};
use vlm_models::{FromPretrained, Multimodal};

use super::{Call, Case, Weights, Workload};
use crate::engine::{Engine, read_back};
use crate::{Error, LoadOptions, Result};

/// The tokens that each row decodes in a call.
const STEPS: usize = 32;
/// Those of a short question in SmolVLM's template.
const WORDS: usize = 17;

struct Decode {
    model: Multimodal,
    context: usize,
}

struct FirstToken(Multimodal);

pub(super) fn load(case: Case, weights: Weights, options: &LoadOptions, engine: &Engine) -> Result<Box<dyn Workload>> {
    let model = match weights {
        Weights::Pretrained(name) => Multimodal::from_files(&options.files(name)?, &engine.device)?.0,
        Weights::Random(name) => {
            Multimodal::random(name.map(|name| options.files(name)).transpose()?.as_ref(), &engine.device)?
        }
    };
    let model = engine.run(|| model.pack(options.precision, &engine.device));
    let Case::Decode { context } = case else { return Ok(Box::new(FirstToken(model))) };
    vlm_core::Error::check_range("context", context, 1..=model.language.context())?;
    Ok(Box::new(Decode { model, context }))
}

fn words(model: &Multimodal, batch: usize, length: usize) -> Result<Tensor<3>> {
    let [vocabulary, width] = model.language.dims();
    let ids: Vec<u32> = (0..batch * length).map(|at| (at % vocabulary) as u32).collect();
    Ok(model.language.embed(&ids)?.reshape([batch, length, width]))
}

/// Reads `tokens`, and waits for the logits that follow.
fn advance(model: &Multimodal, tokens: Tensor<3>, cache: &mut Cache) -> Result<()> {
    let states = model.language.forward_last(Tokens::new(tokens), 1, cache)?;
    read_back(model.language.logits(states)).map(drop).map_err(Error::Run)
}

impl Workload for Decode {
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)> {
        let (Self { model, context }, mut cache) = (self, Cache::new(self.context + STEPS));
        engine.run(|| advance(model, words(model, batch, *context)?, &mut cache))?;

        let cache = Mutex::new(cache);
        let call = move || {
            let cache = &mut *cache.lock().unwrap_or_else(PoisonError::into_inner);
            cache.truncate(*context);
            (0..STEPS).try_for_each(|_| engine.run(|| advance(model, words(model, batch, 1)?, cache)))
        };
        Ok((Box::new(call), batch * STEPS))
    }
}

impl Workload for FirstToken {
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)> {
        let (model, side) = (&self.0, self.0.vision.image_size());
        let pixels = Init::new(&engine.device, 0).random([batch, 3, side, side], 0.5).val();
        let call = move || {
            let pictures = model.connector.part().connect(model.look(pixels.clone())?, None)?;
            let prompt = Tensor::cat(vec![pictures, words(model, batch, WORDS)?], 1);
            advance(model, prompt.clone(), &mut Cache::new(prompt.dims()[1]))
        };
        Ok((Box::new(move || engine.run(&call)), batch))
    }
}
