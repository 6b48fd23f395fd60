use std::path::Path;
use std::sync::{Mutex, PoisonError};

use vlm_core::{Cache, Tokens};

use super::{Call, Workload};
use crate::engine::Engine;
use crate::{Assistant, LoadOptions, Result};

/// The tokens that each row decodes in a call.
const STEPS: usize = 32;

struct Decode {
    assistant: Assistant,
    context: usize,
}

pub(super) fn load(model: &Path, context: usize, options: &LoadOptions) -> Result<Box<dyn Workload>> {
    let assistant = options.load_assistant(model)?;
    vlm_core::Error::check_range("context", context, 1..=assistant.context())?;
    Ok(Box::new(Decode { assistant, context }))
}

impl Workload for Decode {
    fn prepare<'a>(&'a self, batch: usize, _: &'a Engine) -> Result<(Call<'a>, usize)> {
        let (Self { assistant, context }, mut cache) = (self, Cache::new(self.context + STEPS));
        let language = &assistant.model.language;
        let ids: Vec<u32> = (0..batch * context).map(|at| (at % language.dims()[0]) as u32).collect();
        let prompt = Tokens::new(language.embed(&ids)?.reshape([batch, *context, language.dims()[1]]));
        assistant.engine.run(|| language.forward(prompt, Some(&mut cache)))?;

        let cache = Mutex::new(cache);
        let call = move || {
            let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
            cache.truncate(*context);
            (0..STEPS).try_for_each(|_| assistant.step(&ids[..batch], &mut cache).map(drop))
        };
        Ok((Box::new(call), batch * STEPS))
    }
}
