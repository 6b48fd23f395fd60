//! One step of a [`Task`]: which objectives it runs, and their gradients over any number of batches.

use burn::module::Module;
use burn::tensor::Tensor;
use vlm_core::{
    Batch, Content, Error, FrozenOutputs, GradientSums, Losses, Mean, Model, Part, Pass, Result, Rng, Term, Trainable,
    Training, accumulate, has_training_flag,
};

use super::{Mixing, Task, in_objective, teacher};

/// An objective's number, and its weight in this step.
type Chosen = (usize, f32);

impl<M: Model + Part> Trainable for Task<M> {
    type Batch = Batch;

    fn losses(&self, batch: &Batch, rng: &mut Rng) -> Result<Losses> {
        // Forked as for a step's first batch, so that both make the same random choices.
        let terms = self.terms(&self.pass(batch), &self.taking(batch.content())?, &mut rng.fork())?;
        Ok(Losses::new(terms).expect("an objective takes the batch"))
    }

    /// Comparisons see all the batches' embeddings at once, through the gradient cache: each batch is embedded without
    /// gradients, the loss is differentiated by the embeddings, and each batch is then embedded again to pass that on.
    fn gradients(&self, batches: &[Batch], rng: &mut Rng) -> Result<(Vec<Term>, GradientSums)> {
        let content =
            batches.first().map(Batch::content).filter(|&it| batches.iter().all(|batch| batch.content() == it));
        let content = content.ok_or_else(|| Error::Input("a step needs one or more batches of one content".into()))?;
        let is_compared =
            |&(index, _): &Chosen| batches.len() > 1 && self.objectives[index].part().as_comparison().is_some();
        let (compared, local): (Vec<_>, Vec<_>) =
            self.draw(self.taking(content)?, rng).into_iter().partition(is_compared);

        let first = |part: usize| batches[..part].iter().map(Batch::size).sum();
        let within = |part: usize| Training::current().for_samples(first(part), batches[part].size());
        let (mut terms, mut sums, mut slopes) = (Vec::new(), GradientSums::default(), None);
        if !compared.is_empty() {
            if has_training_flag(&self.model) {
                return Err(Error::Refused(
                    "a comparison cannot span batches while a layer learns from each batch alone, as with `batch_statistics` or a `dictionary`; turn that off, or do not accumulate".into(),
                ));
            }
            let plain = self.valid();
            let embedded = (0..batches.len()).map(|part| within(part).run(|| plain.pass(&batches[part]).embeddings()));
            let embedded = embedded.collect::<Result<Vec<_>>>()?;
            let leaves = [0, 1].map(|side| {
                let joined = Tensor::cat(embedded.iter().map(|pair| pair[side].clone()).collect(), 0);
                joined.without_autodiff().autodiff().require_grad()
            });
            let true_pairs = Batch::true_pairs_among(batches);
            terms.extend(compared.iter().filter_map(|&(index, weight)| {
                let loss = self.objectives[index].part().as_comparison()?.compare(leaves.clone(), &true_pairs);
                Some(Term { name: self.name(index), weight, loss })
            }));
            let gradients = Losses::new(terms.clone()).expect("there is a comparison").total().backward();
            sums.add(self, &gradients);
            slopes =
                Some(leaves.map(|leaf| leaf.grad(&gradients).unwrap_or_else(|| leaf.without_autodiff().zeros_like())));
        }

        let seeds: Vec<_> = batches.iter().map(|_| rng.fork()).collect();
        let (mut own, own_sums) = accumulate(self, batches.len(), |task, part| {
            within(part).run(|| {
                let pass = task.pass(&batches[part]);
                let carrier = slopes.as_ref().map(|slopes| carrier(&pass, slopes, first(part))).transpose()?;
                Ok(task.terms(&pass, &local, &mut seeds[part].clone())?.into_iter().chain(carrier).collect())
            })
        })?;
        own.truncate(local.len());
        sums.join(own_sums);
        Ok(([terms, own].concat(), sums))
    }

    fn before_training(&mut self) {
        self.teacher = self.teacher_momentum().map(|_| teacher::copy_of(&self.model));
    }

    fn after_step(&mut self) {
        let following = self.teacher.take().zip(self.teacher_momentum());
        self.teacher = following.map(|(own, momentum)| teacher::follow(own, &self.model, momentum));
        self.objectives.iter_mut().for_each(|objective| objective.part_mut().after_step());
    }
}

/// A term whose gradient by the pass's embeddings is their rows of `slopes`, from `first` on. It counts nothing, and so is never divided.
fn carrier(pass: &Pass, slopes: &[Tensor<2>; 2], first: usize) -> Result<Term> {
    let along = |(embeddings, slopes): (Tensor<2>, &Tensor<2>)| {
        (embeddings * slopes.clone().narrow(0, first, pass.batch().size())).sum()
    };
    let sum = pass.embeddings()?.into_iter().zip(slopes).map(along).reduce(Tensor::add).expect("there are two sides");
    Ok(Term { name: String::new(), weight: 1.0, loss: Mean { sum, count: 0 }.into() })
}

impl<M: Model + Part> Task<M> {
    fn pass<'a>(&'a self, batch: &'a Batch) -> Pass<'a> {
        let pass = |model: &'a M| {
            Pass::new(model, batch).with_frozen(FrozenOutputs::of("model.vision"), FrozenOutputs::of("model.text"))
        };
        pass(&self.model).with_teacher(self.teacher.as_ref().map(pass))
    }

    fn teacher_momentum(&self) -> Option<f32> {
        self.objectives.iter().find_map(|objective| objective.part().teacher_momentum())
    }

    /// Checks that some objective can learn from batches of this `content`.
    ///
    /// # Errors
    ///
    /// If none can.
    pub fn check_takes(&self, content: Content) -> Result<()> {
        self.taking(content).map(drop)
    }

    fn taking(&self, content: Content) -> Result<Vec<Chosen>> {
        let taking = (0..self.specs.len()).filter(|&index| self.objectives[index].part().takes(content));
        let chosen: Vec<_> = taking.map(|index| (index, self.specs[index].weight)).collect();
        let remedy = match content {
            _ if !chosen.is_empty() => return Ok(chosen),
            Content::Pairs => "the task has no objective; add one with `Task::with`",
            Content::Pictures => "no objective learns from pictures alone; add `masked-vision`",
            Content::Texts => "no objective learns from texts alone; add `masked-language` or `prefix-language`",
        };
        Err(Error::Refused(remedy.into()))
    }

    fn draw(&self, candidates: Vec<Chosen>, rng: &mut Rng) -> Vec<Chosen> {
        if self.mixing == Mixing::Summed {
            return candidates;
        }
        let (index, _) = candidates[vlm_core::draw_by_weight(candidates.iter().map(|&(_, weight)| weight), rng)];
        vec![(index, 1.0)]
    }

    fn terms(&self, pass: &Pass, chosen: &[Chosen], rng: &mut Rng) -> Result<Vec<Term>> {
        let term = |&(index, weight): &Chosen| {
            let name = self.name(index);
            // A generator each, so that one objective's number of draws does not shift another's.
            let loss = self.objectives[index].part().loss(pass, &mut rng.fork()).map_err(in_objective(&name))?;
            Ok(Term { name, weight, loss })
        };
        chosen.iter().map(term).collect()
    }
}
