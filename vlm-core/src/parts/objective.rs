use crate::{Erased, Init, Loss, Part, PartConfig, Pass, Profile, Result, Rng};

/// A loss, with its corruption of the input and its head. It drives the forward passes that it needs.
pub trait Objective: Send + Sync {
    /// The loss and metrics on the pass's batch, with every random choice drawn from `rng`.
    ///
    /// # Errors
    ///
    /// If the batch lacks something that it needs, or the model fails.
    fn loss(&self, pass: &Pass, rng: &mut Rng) -> Result<Loss>;

    /// Called after each step of the optimiser.
    fn after_step(&mut self) {}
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
