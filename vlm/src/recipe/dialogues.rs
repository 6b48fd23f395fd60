//! The course for a multimodal language model.

use std::path::Path;

use burn::tensor::Device;
use vlm_core::settings::Fault;
use vlm_core::{Content, Rng, parameters, replace_parameters};
use vlm_data::dataset::Example;
use vlm_models::{Lesson, LessonSettings, ModelFiles, Multimodal, MultimodalOrigin, MultimodalProcessor};

use super::{Course, Recipe, Run, RunConfig};
use crate::Result;

pub(super) struct Dialogues {
    processor: MultimodalProcessor,
    origin: MultimodalOrigin,
    /// The same sizes, and weights that are never filled.
    outline: Multimodal,
    config: RunConfig,
}

pub(super) fn begin(
    recipe: &Recipe,
    files: &ModelFiles,
    run: &Run,
    device: &Device,
) -> Result<(Multimodal, Dialogues)> {
    let lone = run.sources.iter().chain(&run.validation).any(|source| source.content() != Content::Pairs);
    let refusals = [
        (
            "objectives",
            !recipe.objectives.is_empty(),
            "are not for a multimodal language model, which learns its answers; leave them out",
        ),
        ("run.augment", run.config.augment, "is not for a multimodal language model; leave it out"),
        (
            "data",
            lone,
            "has pictures or texts alone, which teach a multimodal language model no answer; leave those out",
        ),
    ];
    if let Some((keys, _, problem)) = refusals.into_iter().find(|&(_, applies, _)| applies) {
        return Err(Fault::at(keys, problem).into());
    }
    let (mut model, processor, origin) = Multimodal::for_training(files, device)?;
    let outline = Multimodal::random(Some(files), device)?;
    if recipe.model.new_connector {
        let mut fresh = parameters(&outline.connector, None).into_iter();
        model.connector = replace_parameters(model.connector, |_| fresh.next().map(|parameter| parameter.values));
    }
    Ok((model, Dialogues { processor, origin, outline, config: run.config.clone() }))
}

impl Course for Dialogues {
    type Model = Multimodal;
    type Sample = Lesson;

    fn prepare(&self, example: Example, _: Option<&mut Rng>) -> vlm_data::Result<Lesson> {
        let &RunConfig { ref prompt, tiles, frames, .. } = &self.config;
        let lesson = self.processor.lesson(&example, LessonSettings { prompt, tiles, frames })?;
        match (lesson.length(&self.outline), self.outline.language.context()) {
            (tokens, context) if tokens > context => Err(example.fault(format!(
                "has {tokens} tokens, and the model reads {context}; use fewer frames, no tiles, or less text"
            ))),
            _ => Ok(lesson),
        }
    }

    fn stack(&self, lessons: Vec<Lesson>, _: Content, _: &Device) -> Result<Vec<Lesson>> {
        Ok(lessons)
    }

    fn save(&self, model: &Multimodal, folder: &Path) -> Result<()> {
        Ok(self.origin.save(model, folder)?)
    }
}
