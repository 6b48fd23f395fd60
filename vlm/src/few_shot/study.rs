use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use vlm_adapters::{Adapter, Examples, Method};

use super::Evaluation;
use super::evaluation::Answer;
use crate::{Classifier, Embedder, Result, embedding};

const FOLDS: usize = 5;

/// Embedded pictures with their classes, on which methods are fitted and measured. No fit sees a picture that it is measured on.
#[derive(Debug)]
pub struct Study {
    pub(super) model: Embedder,
    pub(super) classes: Vec<Class>,
    pub(super) scale: f32,
    /// The most pictures of a class that are learned from.
    pub(super) shots: usize,
}

#[derive(Debug)]
pub(super) struct Class {
    pub name: String,
    pub prompts: Vec<Vec<f32>>,
    pub train: Vec<Picture>,
    /// For each seed, the order in which `train` is drawn.
    pub orders: Vec<Vec<usize>>,
    pub test: Vec<Picture>,
}

#[derive(Debug)]
pub(super) struct Picture {
    pub path: PathBuf,
    /// Its own vector, then those of its augmented views.
    pub views: Vec<Vec<f32>>,
}

/// Some pictures of each class.
type Split<'a> = Vec<Vec<&'a Picture>>;

impl Study {
    /// Each class's name, and how many of its pictures [`fit`](Self::fit) learns from.
    pub fn classes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.classes.iter().map(|class| (class.name.as_str(), class.train.len().min(self.shots)))
    }

    /// The number of seeds that [`evaluate`](Self::evaluate) averages over; 1 where they would all draw the same pictures.
    pub fn seeds(&self) -> usize {
        self.runs(self.shots)
    }

    fn runs(&self, shots: usize) -> usize {
        let is_drawn = self.test_pictures() == 0 || self.classes.iter().any(|class| class.train.len() > shots);
        if is_drawn { self.classes[0].orders.len() } else { 1 }
    }

    /// How many pictures of the largest class every measured fit has; 0 if nothing can be measured.
    pub(super) fn measured_shots(&self) -> usize {
        let most = self.classes.iter().map(|class| class.train.len()).max().unwrap_or(0);
        self.shots.min(if self.test_pictures() > 0 { most } else { most - most.div_ceil(FOLDS) })
    }

    /// The classes that no accuracy covers, since they have no test picture, or none to hold out.
    pub fn unscored(&self) -> impl Iterator<Item = &str> {
        let is_tested = self.test_pictures() > 0;
        let unscored = self
            .classes
            .iter()
            .filter(move |class| if is_tested { class.test.is_empty() } else { class.train.len() == 1 });
        unscored.map(|class| class.name.as_str())
    }

    /// The number of test pictures. With none, [`evaluate`](Self::evaluate) cross-validates.
    pub fn test_pictures(&self) -> usize {
        self.classes.iter().map(|class| class.test.len()).sum()
    }

    /// Each scored picture that is a copy of a training picture, and so distorts the accuracy, with that picture.
    pub fn copies(&self) -> Vec<(&Path, &Path)> {
        let bits = |picture: &Picture| picture.views[0].iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        let train = || self.classes.iter().flat_map(|class| &class.train);
        let first: HashMap<_, _> = train().rev().map(|picture| (bits(picture), picture)).collect();
        let is_tested = self.test_pictures() > 0;
        let scored = self.classes.iter().flat_map(|class| if is_tested { &class.test } else { &class.train });
        let original = |picture| first.get(&bits(picture)).filter(|&&original| !std::ptr::eq(original, picture));
        scored.filter_map(|picture| Some((picture.path.as_path(), original(picture)?.path.as_path()))).collect()
    }

    /// Fits `method` to the training pictures; with a number of shots, to the first seed's draw.
    ///
    /// # Errors
    ///
    /// If the method fails.
    pub fn fit(&self, method: &dyn Method) -> Result<Classifier> {
        let adapter = self.adapter(method, &self.draw(0, self.shots, |_, _| true))?;
        Ok(Classifier {
            labels: self.classes.iter().map(|class| class.name.clone()).collect(),
            adapter,
            model: self.model.clone(),
        })
    }

    /// Measures `method` on the test pictures, or else by five-fold cross-validation.
    ///
    /// Cross-validation cannot hold out a class's only picture. If every class has just one, the result is `None`.
    ///
    /// # Errors
    ///
    /// If the method fails.
    pub fn evaluate(&self, method: &dyn Method) -> Result<Option<Evaluation>> {
        self.evaluate_at(method, self.shots)
    }

    /// As [`evaluate`](Self::evaluate), learning from no more than `shots` of a class, and from at least one.
    ///
    /// # Errors
    ///
    /// If the method fails.
    pub fn evaluate_at(&self, method: &dyn Method, shots: usize) -> Result<Option<Evaluation>> {
        let shots = shots.clamp(1, self.shots);

        let mut runs = Vec::new();
        for seed in 0..self.runs(shots) {
            let mut answers = Vec::new();
            for (train, scored) in self.splits(seed, shots) {
                answers.extend(self.answers(&self.adapter(method, &train)?, &scored)?);
            }
            runs.push(answers);
        }
        Ok((!runs[0].is_empty()).then(|| Evaluation::new(&self.classes, &runs)))
    }

    /// The pictures to learn from, with those to score.
    fn splits(&self, seed: usize, shots: usize) -> Vec<(Split<'_>, Split<'_>)> {
        if self.test_pictures() > 0 {
            let test = self.classes.iter().map(|class| class.test.iter().collect());
            return vec![(self.draw(seed, shots, |_, _| true), test.collect())];
        }
        let split = |fold| {
            let is_held_out = |class: &Class, place| class.train.len() > 1 && place % FOLDS == fold;
            (
                self.draw(seed, shots, |class, place| !is_held_out(class, place)),
                self.draw(seed, usize::MAX, is_held_out),
            )
        };
        (0..FOLDS).map(split).filter(|(_, scored)| scored.iter().any(|class| !class.is_empty())).collect()
    }

    /// The first `shots` allowed pictures of each class in a seed's order, sorted so that equal draws give equal fits.
    fn draw(&self, seed: usize, shots: usize, allows: impl Fn(&Class, usize) -> bool) -> Split<'_> {
        let drawn = self.classes.iter().map(|class| {
            let allowed = class.orders[seed].iter().enumerate().filter(|&(place, _)| allows(class, place));
            let mut drawn: Vec<_> = allowed.take(shots).map(|(_, &picture)| &class.train[picture]).collect();
            drawn.sort_by_key(|picture| &picture.path);
            drawn
        });
        drawn.collect()
    }

    /// The examples that [`fit`](Self::fit) learns from.
    pub(super) fn all_examples(&self) -> Result<Examples> {
        self.examples(&self.draw(0, self.shots, |_, _| true))
    }

    fn examples(&self, train: &Split) -> Result<Examples> {
        let prompts: Vec<Vec<_>> = self.classes.iter().map(|class| class.prompts.iter().collect()).collect();
        let view = |view: usize| -> Vec<Vec<_>> {
            train.iter().map(|class| class.iter().map(|picture| &picture.views[view]).collect()).collect()
        };
        let examples = Examples::new(&prompts, &view(0), self.scale, &vlm_core::host())?;
        Ok((1..train[0][0].views.len()).try_fold(examples, |examples, index| examples.with_view(&view(index)))?)
    }

    fn adapter(&self, method: &dyn Method, train: &Split) -> Result<Adapter> {
        self.model.engine.workers.run(|| Ok(method.fit(&self.examples(train)?)?))
    }

    fn answers<'a>(&self, adapter: &Adapter, scored: &Split<'a>) -> Result<Vec<Answer<'a>>> {
        let mut answers = Vec::new();
        for (class, pictures) in scored.iter().enumerate().filter(|(_, pictures)| !pictures.is_empty()) {
            let vectors = embedding::matrix(pictures.iter().map(|picture| &picture.views[0]));
            let chosen = self.model.engine.workers.run(|| adapter.logits(vectors))?.argmax(1).into_data();
            let answer =
                |(picture, chosen): (&&'a Picture, u32)| Answer { path: &picture.path, class, chosen: chosen as usize };
            answers.extend(pictures.iter().zip(chosen.iter()).map(answer));
        }
        Ok(answers)
    }
}

/// Says what is learned from, and how it is measured.
impl fmt::Display for Study {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pictures: usize = self.classes().map(|(_, pictures)| pictures).sum();
        write!(f, "{} classes and {pictures} pictures to learn from; ", self.classes.len())?;
        match (self.test_pictures(), self.measured_shots()) {
            (tested @ 1.., _) => write!(f, "measured on {tested} test pictures")?,
            (_, 0) => return write!(f, "measuring needs a second picture of a class, or test pictures"),
            (_, shots) => {
                write!(f, "measured by cross-validation, whose folds learn from {shots} of the largest class")?
            }
        }
        match self.seeds() {
            1 => Ok(()),
            seeds => write!(f, ", over {seeds} seeds"),
        }
    }
}
