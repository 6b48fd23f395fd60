use std::collections::BTreeMap;

use burn::module::{Module, ParamId};
use burn::tensor::{Gradients, Tensor};

use crate::ops::cpu;
use crate::{Result, Term, Training, parameters};

/// Each parameter's gradient, flattened, and summed over any number of backward passes.
#[derive(Debug, Clone, Default)]
pub struct GradientSums {
    by_id: BTreeMap<ParamId, Tensor<1>>,
    passes: usize,
}

impl GradientSums {
    /// Adds what a backward pass gave to the parameters of `module`.
    pub fn add(&mut self, module: &impl Module, gradients: &Gradients) {
        self.passes += 1;
        for parameter in parameters(module, Some(gradients)) {
            parameter.gradient.into_iter().for_each(|gradient| self.add_one(parameter.id, gradient));
        }
    }

    /// Adds other sums.
    pub fn join(&mut self, other: Self) {
        self.passes += other.passes;
        other.by_id.into_iter().for_each(|(id, gradient)| self.add_one(id, gradient));
    }

    fn add_one(&mut self, id: ParamId, gradient: Tensor<1>) {
        let sum = self.by_id.remove(&id).into_iter().fold(gradient, |gradient, earlier| earlier + gradient);
        self.by_id.insert(id, sum);
    }

    /// Whether there has been no backward pass, because no loss depended on anything that is trained.
    pub fn is_empty(&self) -> bool {
        self.passes == 0
    }

    /// Takes out one parameter's.
    pub fn remove(&mut self, id: ParamId) -> Option<Tensor<1>> {
        self.by_id.remove(&id)
    }

    /// The length of the gradients of all of `module` together.
    pub fn norm(&self, module: &impl Module) -> f32 {
        // In the module's order, since ids differ from run to run, and sums with their order.
        let gradients = parameters(module, None).into_iter().filter_map(|parameter| self.by_id.get(&parameter.id));
        let squares = gradients.map(|it| cpu::sum_of_squares(it).unwrap_or_else(|| it.clone().square().sum()));
        squares.reduce(Tensor::add).map_or(0.0, |sum| sum.into_scalar::<f32>().sqrt())
    }
}

/// The terms of `parts` batches, and the gradients that they would give as one: each term's sum is divided by its count over all.
///
/// Only one batch's activations are held at a time. `terms` gives the same terms for each part; where there are several
/// terms and parts, it is also called without gradients to learn the counts, and must make the same random choices both times.
///
/// # Errors
///
/// If `terms` fails.
pub fn accumulate<M: Module>(
    model: &M,
    parts: usize,
    terms: impl Fn(&M, usize) -> Result<Vec<Term>>,
) -> Result<(Vec<Term>, GradientSums)> {
    let terms = |model: &M, part: usize| Training::current().for_samples(part << 32, 1).run(|| terms(model, part));
    let (mut totals, mut counts, mut sums) = (Vec::<Term>::new(), Vec::new(), GradientSums::default());
    for part in 0..parts {
        let own = terms(model, part)?;
        if part == 0 {
            counts = own.iter().map(|term| term.loss.mean.count).collect();
            for later in (1..parts).filter(|_| own.len() > 1) {
                let later = terms(&model.valid(), later)?;
                counts.iter_mut().zip(later).for_each(|(count, term)| *count += term.loss.mean.count);
            }
        }
        let scaled =
            own.iter().zip(&counts).map(|(it, &count)| it.loss.mean.sum.clone() * (it.weight / count.max(1) as f32));
        if let Some(total) = scaled.reduce(Tensor::add).filter(Tensor::is_tracked) {
            sums.add(model, &total.backward());
        }
        totals = if part == 0 { own } else { totals.into_iter().zip(own).map(|(a, b)| a.joined(b)).collect() };
    }
    // A lone term needs no counting beforehand, since its divisor can be put right now.
    if let [term] = &totals[..]
        && term.loss.mean.count.max(1) != counts[0].max(1)
    {
        let factor = counts[0].max(1) as f32 / term.loss.mean.count as f32;
        sums.by_id = sums.by_id.into_iter().map(|(id, gradient)| (id, gradient * factor)).collect();
    }
    Ok((totals, sums))
}
