use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::study::Class;

/// How well a method does. Shares are in percent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The share of the pictures that get their own class, as the mean over the seeds.
    pub accuracy: f64,
    /// Its standard deviation over the seeds.
    pub std: f64,
    /// The mean of the scored classes' recalls, which a large class cannot dominate.
    pub mean_recall: f64,
    /// Each class's figures, over all seeds.
    pub classes: Vec<ClassScore>,
    /// For each class, how often its pictures got each class, over all seeds.
    pub confusion: Vec<Vec<usize>>,
    /// The pictures that got another class, the most often missed first.
    pub missed: Vec<Miss>,
}

/// One class's figures.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassScore {
    /// Its name.
    pub name: String,
    /// How many of its pictures were scored.
    pub pictures: usize,
    /// The share of the pictures that got this class that have it; `None` if none got it.
    pub precision: Option<f64>,
    /// The share of its pictures that got it; `None` if none was scored.
    pub recall: Option<f64>,
}

/// A picture that got the wrong class.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Miss {
    /// Its file.
    pub path: PathBuf,
    /// Its own class.
    pub label: String,
    /// The wrong class that it got most often.
    pub predicted: String,
    /// The number of different draws in which it was missed.
    pub times: usize,
}

pub(super) struct Answer<'a> {
    pub path: &'a Path,
    pub class: usize,
    pub chosen: usize,
}

impl Evaluation {
    /// `runs` has each seed's answers.
    pub(super) fn new(classes: &[Class], runs: &[Vec<Answer>]) -> Self {
        let percent = |part: usize, whole: usize| (whole > 0).then(|| 100.0 * part as f64 / whole as f64);
        let right = |run: &Vec<Answer>| run.iter().filter(|answer| answer.chosen == answer.class).count();
        let accuracies: Vec<f64> = runs.iter().filter_map(|run| percent(right(run), run.len())).collect();
        let accuracy = accuracies.iter().sum::<f64>() / runs.len() as f64;
        let variance = accuracies.iter().map(|own| (own - accuracy).powi(2)).sum::<f64>() / runs.len() as f64;

        let mut confusion = vec![vec![0; classes.len()]; classes.len()];
        let mut wrong = BTreeMap::<_, Vec<usize>>::new();
        for &Answer { path, class, chosen } in runs.iter().flatten() {
            confusion[class][chosen] += 1;
            if chosen != class {
                wrong.entry((path, class)).or_default().push(chosen);
            }
        }
        let score = |(index, class): (usize, &Class)| {
            let (hits, scored) = (confusion[index][index], confusion[index].iter().sum());
            ClassScore {
                name: class.name.clone(),
                pictures: scored / runs.len(),
                precision: percent(hits, confusion.iter().map(|row| row[index]).sum()),
                recall: percent(hits, scored),
            }
        };
        let miss = |((path, class), chosen): ((&Path, usize), Vec<usize>)| {
            let usual = *chosen.iter().max_by_key(|&one| chosen.iter().filter(|&other| other == one).count())?;
            let [label, predicted] = [class, usual].map(|class| classes[class].name.clone());
            Some(Miss { path: path.into(), label, predicted, times: chosen.len() })
        };
        let mut missed: Vec<_> = wrong.into_iter().filter_map(miss).collect();
        missed.sort_by_key(|miss| std::cmp::Reverse(miss.times));
        let classes: Vec<_> = classes.iter().enumerate().map(score).collect();
        let recalls = || classes.iter().filter_map(|class| class.recall);
        let mean_recall = recalls().sum::<f64>() / recalls().count() as f64;
        Self { accuracy, std: variance.sqrt(), mean_recall, classes, confusion, missed }
    }
}
