use std::path::Path;

use image::{Rgb, RgbImage};
use vlm_core::{Model, Pass, VisualKind};
use vlm_data::dataset::{Example, Seen, Words};
use vlm_data::{Regions, Sample};

use super::{Call, Workload};
use crate::engine::{Engine, read_finite};
use crate::eval::exam::{Manner, Subject};
use crate::{LoadOptions, Predictor, Result};

/// The words of each timed question, which has two markers besides.
const WORDS: usize = 14;
const REGIONS: usize = 36;
/// The most tokens that are written: those of a short answer, and of a caption.
const REPLY_TOKENS: [usize; 2] = [3, 12];

struct Fused {
    model: Predictor,
    sample: Sample,
}

pub(super) fn load(model: &Path, options: &LoadOptions) -> Result<Box<dyn Workload>> {
    let model = options.load_predictor(model)?;
    let (vision, captions) = (model.task.model().profile().vision, model.head(Subject::Captions).is_ok());
    let model = model.with_manner(Manner { max_tokens: REPLY_TOKENS[usize::from(captions)], ..Manner::default() })?;
    let (photo, boxes) = (
        RgbImage::from_fn(640, 480, |x, y| Rgb([x as u8, y as u8, (x * y) as u8])),
        vec![[0.1, 0.2, 0.6, 0.9]; REGIONS],
    );
    let seen = match (vision.takes, vision.feature_width) {
        (VisualKind::Regions, Some(width)) => {
            Seen::Regions(Regions { width, features: vec![0.5; REGIONS * width], boxes })
        }
        _ => Seen::Boxed(photo.into(), boxes),
    };
    let question = Words::Question("a ".repeat(if captions { 0 } else { WORDS }), Vec::new());
    let sample = model.samples(&[Example::of("a photo", Some(seen), Some(question))])?.remove(0)?;
    Ok(Box::new(Fused { model, sample }))
}

impl Workload for Fused {
    fn prepare<'a>(&'a self, batch: usize, _: &'a Engine) -> Result<(Call<'a>, usize)> {
        let Self { model, sample } = self;
        let predict = move || {
            let inputs = Sample::stack(std::iter::repeat_n(sample, batch), &model.engine.device)?;
            let pass = Pass::new(model.task.model(), &inputs);
            match model.head(Subject::Answers) {
                Ok(head) => head.predict(model, &pass).map(drop),
                Err(_) => read_finite(pass.fused()?.pooled).map(drop),
            }
        };
        Ok((Box::new(move || model.engine.run(predict)), batch))
    }
}
