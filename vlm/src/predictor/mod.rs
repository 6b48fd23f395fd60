//! A fused model with its task heads.

mod heads;

use std::path::Path;
use std::sync::Arc;

use heads::Head;
use rayon::prelude::*;
use vlm_core::{Model, Pass, pack};
use vlm_data::dataset::{Example, SampleMaker, Seen, Words};
use vlm_data::text::TextProcessor;
use vlm_data::{Media, Sample, VisualSample};
use vlm_fusion::AnyVlp;
use vlm_models::{ModelFiles, Preprocessing, Registry};
use vlm_objectives::Task;

use crate::engine::Engine;
use crate::eval::exam::{Given, Manner, Subject};
use crate::{Error, ImageSource, LoadOptions, Result};

/// The most pairs that are fused at once, unless one item has more choices.
const MOST_PAIRS: usize = 64;

/// A model that fuses a picture with a text, and predicts through its heads: ViLT, BLIP, FLAVA, LXMERT, VisualBERT, or one that was trained here.
///
/// ```no_run
/// let model = vlm::Predictor::load("Salesforce/blip-vqa-base")?;
/// println!("{}", model.ask("cat.jpg", "What animal is this?")?);
/// # Ok::<(), vlm::Error>(())
/// ```
///
/// Share it between threads by reference, or by cloning, which copies no weights.
#[derive(Debug, Clone)]
pub struct Predictor {
    pub(crate) task: Arc<Task<AnyVlp>>,
    preprocessing: Arc<Preprocessing>,
    pub(crate) engine: Arc<Engine>,
    manner: Manner,
}

impl LoadOptions {
    /// Loads `model`, as [`Predictor::load`] does.
    ///
    /// # Errors
    ///
    /// As [`Predictor::load`].
    pub fn load_predictor(&self, model: impl AsRef<Path>) -> Result<Predictor> {
        self.predictor_of(&self.files(model.as_ref())?)
    }

    pub(crate) fn predictor_of(&self, files: &ModelFiles) -> Result<Predictor> {
        let engine = self.engine()?;
        let (task, preprocessing) =
            (Registry::default().from_files(files, &engine.device)?, Preprocessing::from_files(files)?);
        if preprocessing.texts.is_none() {
            return Err(Error::Argument(
                "the model was saved without a tokenizer; save it with its `Preprocessing`".into(),
            ));
        }
        let task = engine.run(|| pack(task, self.precision)).into();
        Ok(Predictor { task, preprocessing: preprocessing.into(), engine: engine.into(), manner: Manner::default() })
    }
}

impl Predictor {
    /// Loads a model from a folder, or by its name on the Hugging Face Hub. For other settings, see [`LoadOptions::load_predictor`].
    ///
    /// # Errors
    ///
    /// As [`Embedder::load`](crate::Embedder::load).
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        LoadOptions::default().load_predictor(model)
    }

    /// Sets its beams, the length of its replies, and the frames of a clip.
    ///
    /// # Errors
    ///
    /// If `manner` has a prompt, or a number of frames that is out of range.
    pub fn with_manner(self, manner: Manner) -> Result<Self> {
        manner.frames_after(None)?;
        match manner.prompt {
            None => Ok(Self { manner, ..self }),
            Some(_) => Err(Error::Argument("a composed model takes no prompt; leave it out".into())),
        }
    }

    /// Its burn module.
    pub fn task(&self) -> &Task<AnyVlp> {
        &self.task
    }

    pub(crate) fn texts(&self) -> &TextProcessor {
        self.preprocessing.texts.as_ref().expect("a model without one is not loaded")
    }

    /// Answers a question about a picture: a path, a file's bytes, or a decoded image. A captioner continues the text, which may be empty.
    ///
    /// # Errors
    ///
    /// If the picture cannot be read, or the model has no head that answers.
    pub fn ask(&self, picture: impl Into<ImageSource<'static>>, question: &str) -> Result<String> {
        self.ask_about("the picture", Seen::Picture(picture.into()), question)
    }

    /// The same for a file that is a picture or a video, or a folder of a video's frames.
    ///
    /// # Errors
    ///
    /// As [`ask`](Self::ask).
    pub fn ask_file(&self, path: &Path, question: &str) -> Result<String> {
        let is_video = path.is_dir() || matches!(Media::of(path.into()), Media::Video(_));
        let seen = if is_video { Seen::Video(path.into(), None) } else { Seen::Picture(path.to_owned().into()) };
        self.ask_about(&path.to_string_lossy(), seen, question)
    }

    fn ask_about(&self, name: &str, seen: Seen, question: &str) -> Result<String> {
        let example = Example::of(name, Some(seen), Some(Words::Question(question.into(), Vec::new())));
        Ok(self.predict(Subject::Answers, &[example])?.remove(0)?.text().unwrap_or_default().into())
    }

    /// What the head for `subject` gives for each example. One that cannot be read gets its own error.
    ///
    /// # Errors
    ///
    /// If the model has no such head or fails, or region features are another extractor's.
    pub fn predict(&self, subject: Subject, examples: &[Example]) -> Result<Vec<vlm_data::Result<Given>>> {
        let head = self.head(subject)?;
        let samples = self.samples_for(Some(&head), examples)?;
        let mut given = Vec::new();
        for group in groups(samples.iter().flatten().collect()) {
            given.extend(self.engine.run(|| {
                let batch = Sample::stack(group, &self.engine.device)?;
                head.predict(self, &Pass::new(self.task.model(), &batch))
            })?);
        }
        let mut given = given.into_iter();
        Ok(samples.into_iter().map(|sample| sample.map(|_| given.next().expect("each has a prediction"))).collect())
    }

    pub(crate) fn samples(&self, examples: &[Example]) -> Result<Vec<vlm_data::Result<Sample>>> {
        self.samples_for(None, examples)
    }

    fn samples_for(&self, head: Option<&Head>, examples: &[Example]) -> Result<Vec<vlm_data::Result<Sample>>> {
        examples.iter().try_for_each(|example| self.preprocessing.check_extractor(example))?;
        let profile = self.task.model().profile();
        let maker = SampleMaker {
            takes: profile.vision.takes,
            images: self.preprocessing.images.as_ref(),
            texts: self.texts(),
            tags: profile.fusion.reads_tags,
            answers: None,
            // Only a head that continues the question needs room after it.
            replies: !matches!(head, Some(Head::Writer(_))),
            pictures: match head {
                Some(Head::Chooser(_)) => None,
                Some(Head::Classifier(head)) => Some(head.pictures()),
                _ => Some(1),
            },
            frames: self.manner.frames_after(self.preprocessing.frames)?,
        };
        Ok(self.engine.workers.run(|| examples.par_iter().map(|it| maker.make(it.clone(), None)).collect()))
    }
}

/// Runs of samples that can share a batch: ViLT's pictures each keep their own proportions.
fn groups(samples: Vec<&Sample>) -> Vec<Vec<&Sample>> {
    let size =
        |sample: &Sample| if let VisualSample::Pixels(pixels) = &sample.visual { Some(pixels.size()) } else { None };
    let sizes = |sample: &Sample| (size(sample), sample.views.first().map(size));
    let pairs = |sample: &&Sample| 1 + sample.views.len() + sample.choices.len();
    let mut groups = Vec::<Vec<&Sample>>::new();
    for sample in samples {
        let fits = |group: &&mut Vec<&Sample>| {
            sizes(group[0]) == sizes(sample) && group.iter().chain([&sample]).map(pairs).sum::<usize>() <= MOST_PAIRS
        };
        match groups.last_mut().filter(fits) {
            Some(group) => group.push(sample),
            None => groups.push(vec![sample]),
        }
    }
    groups
}
