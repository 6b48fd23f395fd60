//! The report as one HTML page, with no script and nothing fetched. `maud` escapes every name.

mod confusion;
mod curves;
mod graph;

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use vlm_adapters::Method;
use vlm_core::ops::unit_length;
use vlm_data::files::{check_replaceable, write_atomically};

use super::{Evaluation, Study};
use crate::Result;

/// More classes than this make a matrix or a graph unreadable.
const MOST_CLASSES: usize = 30;
const MOST_MISSES: usize = 200;

/// A page with accuracy against shots for some methods, and the confusion matrix and misses of one.
#[derive(Debug)]
pub struct Page<'a> {
    study: &'a Study,
    shots: Vec<usize>,
    curves: Vec<(String, Vec<f64>)>,
}

impl<'a> Page<'a> {
    /// A page about `study`, with no method yet.
    pub fn new(study: &'a Study) -> Self {
        let most = study.measured_shots();
        let doublings = std::iter::successors(Some(1), |shots| Some(shots * 2)).take_while(|&shots| shots < most);
        Self { study, shots: doublings.chain([most]).collect(), curves: Vec::new() }
    }

    /// Adds the curve of a method that gave `evaluation`, by measuring it again with 1, 2, 4, … shots.
    ///
    /// # Errors
    ///
    /// If the method fails.
    pub fn add(&mut self, name: &str, method: &dyn Method, evaluation: &Evaluation) -> Result<()> {
        let mut accuracies = Vec::new();
        for &shots in &self.shots[..self.shots.len() - 1] {
            accuracies.extend(self.study.evaluate_at(method, shots)?.map(|fewer| fewer.accuracy));
        }
        accuracies.push(evaluation.accuracy);
        self.curves.push((name.into(), accuracies));
        Ok(())
    }

    /// Checks that a page can be saved as `path`, before the work of measuring.
    ///
    /// # Errors
    ///
    /// If its folder is not writable, or it exists and its name does not end in `.html`.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        Ok(check_replaceable(path.as_ref(), &["html", "htm"])?)
    }

    /// Writes the page, with the details of the `featured` method, if anything could be measured.
    ///
    /// # Errors
    ///
    /// As [`check_destination`](Self::check_destination), and if a write fails.
    pub fn save(&self, path: impl AsRef<Path>, featured: Option<(&str, &Evaluation)>) -> Result<()> {
        Self::check_destination(&path)?;
        let page = self.render(featured)?.into_string();
        Ok(write_atomically(path.as_ref(), |out| out.write_all(page.as_bytes()))?)
    }

    fn render(&self, featured: Option<(&str, &Evaluation)>) -> Result<Markup> {
        let names: Vec<&str> = self.study.classes().map(|(name, _)| name).collect();
        let shown = shown_classes(names.len(), featured.map(|(_, evaluation)| evaluation));
        let examples = self.study.all_examples()?;
        let graphs = [
            ("Textual: the prompts", examples.ensembles()),
            ("Visual: the mean pictures", examples.class_means(unit_length(examples.pictures()))),
        ];
        Ok(html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Few-shot report" }
                    style { (PreEscaped(include_str!("../../chart.css"))) }
                }
                body {
                    h1 { "Few-shot report" }
                    p { (self.study) "." }
                    @if shown.len() < names.len() {
                        p { "The matrix and the graphs show " (shown.len()) " classes, those with the most errors." }
                    }
                    @if let Some((name, evaluation)) = featured {
                        h2 { "Accuracy against shots" }
                        (curves::draw(&self.shots, &self.curves, name))
                        h2 { "Confusion matrix of " (name) }
                        (confusion::draw(evaluation, &shown))
                    }
                    h2 { "Class graph" }
                    p { "Each class is joined to the two that are nearest to it. A thicker line is a higher cosine." }
                    @for (title, nodes) in graphs {
                        figure { figcaption { (title) } (graph::draw(&names, nodes, &shown)) }
                    }
                    @if let Some((name, evaluation)) = featured { (misses(name, evaluation)) }
                }
            }
        })
    }
}

fn shown_classes(count: usize, evaluation: Option<&Evaluation>) -> Vec<usize> {
    let errors = |class: usize| {
        let both_ways = |table: &[Vec<usize>], other: usize| table[class][other] + table[other][class];
        evaluation.map(|it| {
            (0..count).filter(|&other| other != class).map(|other| both_ways(&it.confusion, other)).sum::<usize>()
        })
    };
    let mut shown: Vec<usize> = (0..count).collect();
    shown.sort_by_cached_key(|&class| std::cmp::Reverse(errors(class)));
    shown.truncate(MOST_CLASSES);
    shown.sort_unstable();
    shown
}

fn misses(name: &str, Evaluation { missed, .. }: &Evaluation) -> Markup {
    html! {
        h2 { "Pictures that " (name) " missed: " (missed.len()) }
        table {
            @for miss in missed.iter().take(MOST_MISSES) {
                tr { th { (miss.path.display()) } td { "taken for " (miss.predicted) } }
            }
        }
        @if missed.len() > MOST_MISSES { p { "And " (missed.len() - MOST_MISSES) " more." } }
    }
}
