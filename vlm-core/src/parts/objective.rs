use burn::tensor::Tensor;

use crate::{Content, Erased, Init, Loss, Part, PartConfig, Pass, Profile, Result, Rng, Selection};

/// A loss, with its corruption of the input and its head. It drives the forward passes that it needs.
pub trait Objective: Send + Sync {
    /// The loss and metrics on the pass's batch, with every random choice drawn from `rng`.
    ///
    /// # Errors
    ///
    /// If the batch lacks something that it needs, or the model fails.
    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss>;

    /// Whether it can learn from such batches. It is not run on others.
    fn takes(&self, content: Content) -> bool {
        content == Content::Pairs
    }

    /// Itself, if its loss reads only the embeddings. It then sees all of a step's, however the step is divided.
    fn as_comparison(&self) -> Option<&dyn Comparison> {
        None
    }

    /// If it learns from a [`teacher`](Pass::teacher): the share of itself that the teacher keeps at each step.
    fn teacher_momentum(&self) -> Option<f32> {
        None
    }

    /// Called after each step of the optimiser.
    fn after_step(&mut self) {}
}

/// A loss in which every picture meets every text.
pub trait Comparison {
    /// From the pictures' embeddings and the texts', and which of `[pictures, texts]` are true pairs.
    fn compare(&self, embeddings: [Tensor<2>; 2], true_pairs: &Selection) -> Loss;
}

/// The settings of an [`Objective`]. Its `KIND` also names its loss in reports.
pub trait ObjectiveConfig: PartConfig {
    /// What it builds.
    type Objective: Objective + Part;

    /// Creates the objective, with a head that fits `model`.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`](crate::Error::Refused) if it could teach such a model nothing across
    /// modalities, and another error if a setting is out of range.
    fn init(&self, model: &Profile, init: &mut Init) -> Result<Self::Objective>;
}

/// An objective that is chosen at run time.
pub type AnyObjective = Erased<dyn Objective>;
