use std::collections::BTreeMap;
use std::fmt;

use burn::tensor::Tensor;
use vlm_core::{Losses, Precision, Rng, Term, Trainable, is_rounded, pack};

use crate::Result;

/// The means of each objective's loss and metrics, over one batch or many.
///
/// A loss has its objective's name, such as `matching`, and a metric a name like `matching.accuracy`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    /// Each name's sum and count.
    totals: Vec<(String, f64, usize)>,
    /// Each objective's name and weight.
    weights: BTreeMap<String, f32>,
}

impl Report {
    /// Counts one more batch, with a single read from the device.
    pub fn add(&mut self, losses: &Losses) {
        self.add_terms(losses.terms());
    }

    pub(crate) fn of(terms: &[Term]) -> Self {
        let mut report = Self::default();
        report.add_terms(terms);
        report
    }

    fn add_terms(&mut self, terms: &[Term]) {
        if terms.is_empty() {
            return;
        }
        self.weights.extend(terms.iter().map(|term| (term.name.clone(), term.weight)));
        let named = terms.iter().flat_map(|term| {
            let metrics = term.loss.metrics.iter().map(|(metric, mean)| (format!("{}.{metric}", term.name), mean));
            [(term.name.clone(), &term.loss.mean)].into_iter().chain(metrics)
        });
        let named: Vec<_> = named.collect();
        let sums = Tensor::cat(named.iter().map(|(_, mean)| mean.sum.clone().without_autodiff()).collect(), 0);
        for ((name, mean), sum) in named.into_iter().zip(sums.into_data().iter::<f64>()) {
            match self.totals.iter_mut().find(|(known, ..)| *known == name) {
                Some((_, total, count)) => (*total, *count) = (*total + sum, *count + mean.count),
                None => self.totals.push((name, sum, mean.count)),
            }
        }
    }

    /// The weighted sum of the objectives' losses.
    pub fn total(&self) -> f64 {
        self.weights.iter().filter_map(|(name, &weight)| Some(self.get(name)? * f64::from(weight))).sum()
    }

    /// One mean; `None` if nothing was counted under that name.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|&(known, _)| known == name).map(|(_, mean)| mean)
    }

    /// Every name under which something was counted, with its mean.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.totals
            .iter()
            .filter(|(.., count)| *count > 0)
            .map(|(name, sum, count)| (name.as_str(), sum / *count as f64))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.iter().map(|(name, mean)| format!("{name} {mean:.3}")).collect::<Vec<_>>().join("  "))
    }
}

/// The losses and metrics over `batches`, without gradients. The random choices are the same on every call.
///
/// # Errors
///
/// If a batch is an error, or the model does not take it.
pub fn evaluate<M: Trainable>(
    model: &M,
    batches: impl IntoIterator<Item = vlm_core::Result<M::Batch>>,
) -> Result<Report> {
    let packed = |model: M| if is_rounded(&model) { model } else { pack(model, Precision::F32) };
    let (model, mut rng, mut report) = (packed(model.valid()), Rng::with_seed(0), Report::default());
    for batch in batches {
        report.add(&model.losses(&batch?, &mut rng)?);
    }
    Ok(report)
}
