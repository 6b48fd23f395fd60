//! A composed model, which replies through the head that it was trained with.

use rayon::prelude::*;
use vlm_core::{Model, Pass, pack};
use vlm_data::Sample;
use vlm_data::dataset::{AnswerList, Example, SampleMaker};
use vlm_data::files::read_json;
use vlm_data::picture::ImageProcessor;
use vlm_data::text::TextProcessor;
use vlm_fusion::AnyVlp;
use vlm_models::{ModelFiles, Preprocessing, Registry};
use vlm_objectives::{
    AnswerClassificationConfig, BeamSearch, CaptioningConfig, PrefixLanguage, PrefixLanguageConfig, Task,
};

use super::{Manner, Respondent, Subject};
use crate::engine::Engine;
use crate::recipe::ANSWERS;
use crate::{Error, LoadOptions, Result};

pub(super) struct Headed {
    task: Task<AnyVlp>,
    images: Option<ImageProcessor>,
    texts: TextProcessor,
    /// Those that it chooses among. Without them, it writes.
    answers: Option<Vec<String>>,
    manner: Manner,
    engine: Engine,
}

impl Headed {
    pub fn load(options: &LoadOptions, files: &ModelFiles, subject: Subject, manner: &Manner) -> Result<Self> {
        let refuse = |problem: &str| Err(Error::Argument(problem.into()));
        if manner.prompt.is_some() {
            return refuse("a composed model takes no prompt; leave it out");
        }
        let engine = options.engine()?;
        let task = Registry::default().from_files(files, &engine.device)?;
        let Preprocessing { images, texts: Some(texts) } = Preprocessing::from_files(files)? else {
            return refuse("the model was saved without a tokenizer; save it with its `Preprocessing`");
        };
        let chooses = subject == Subject::Answers && task.objective::<AnswerClassificationConfig>().is_some();
        let answers = files.find(ANSWERS)?.filter(|_| chooses).as_deref().map(read_json::<AnswerList>).transpose()?;
        if answers.is_none() && writer(&task).is_none() {
            return refuse(
                "the model has no head for this; train it with `captioning`, or for questions, `answer-classification`",
            );
        }
        let task = engine.run(|| pack(task, options.precision));
        Ok(Self { task, images, texts, answers: answers.map(Into::into), manner: manner.clone(), engine })
    }

    fn choose(&self, pass: &Pass, answers: &[String]) -> Result<Vec<String>> {
        let head = self.task.objective::<AnswerClassificationConfig>().expect("it has been checked");
        let lacks = || Error::Run(format!("its {ANSWERS} is shorter than its head; restore that file"));
        let best = head.logits(pass)?.argmax(1).into_data();
        best.iter::<i64>().map(|best| answers.get(best as usize).cloned().ok_or_else(lacks)).collect()
    }

    fn write(&self, pass: &Pass) -> Result<Vec<String>> {
        let blank = self.texts.prepare("")?;
        let end_id = blank.ids.get(blank.words.end).filter(|_| blank.words.start > 0).ok_or_else(|| {
            Error::Argument(
                "the model's tokenizer lacks a start or an end marker; train it with one that has both".into(),
            )
        })?;
        let search = BeamSearch::new(*end_id, self.texts.max_length)
            .with_beams(self.manner.beams)
            .with_max_tokens(self.manner.max_tokens);
        let texts = writer(&self.task).expect("it has been checked").complete(pass, search)?;
        let added = texts.iter().enumerate().map(|(row, ids)| &ids[pass.batch().text().words_end(row)..]);
        added
            .map(|ids| Ok(self.texts.tokenizer.decode(ids.strip_suffix(&[*end_id]).unwrap_or(ids))?.trim().into()))
            .collect()
    }
}

fn writer(task: &Task<AnyVlp>) -> Option<&PrefixLanguage> {
    task.objective::<CaptioningConfig>().or_else(|| task.objective::<PrefixLanguageConfig>())
}

impl Respondent for Headed {
    fn respond(&mut self, examples: &[Example]) -> Result<Vec<vlm_data::Result<String>>> {
        let (profile, engine) = (self.task.model().profile(), &self.engine);
        let maker = SampleMaker {
            takes: profile.vision.takes,
            images: self.images.as_ref(),
            texts: &self.texts,
            tags: profile.fusion.reads_tags,
            answers: None,
            frames: self.manner.frames,
        };
        let samples: Vec<_> =
            engine.workers.run(|| examples.par_iter().map(|it| maker.make(it.clone(), None)).collect());
        let reply = || {
            let batch = Sample::stack(samples.iter().flatten(), &engine.device)?;
            let pass = Pass::new(self.task.model(), &batch);
            self.answers.as_ref().map_or_else(|| self.write(&pass), |answers| self.choose(&pass, answers))
        };
        let mut replies = if samples.iter().any(Result::is_ok) { engine.run(reply)? } else { Vec::new() }.into_iter();
        Ok(samples.into_iter().map(|sample| sample.map(|_| replies.next().expect("each has a reply"))).collect())
    }
}
