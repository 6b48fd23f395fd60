//! What a model is given.

mod batch;
mod boxes;
mod fields;
mod labels;
mod text;
mod visual;

pub use batch::{Batch, Content};
pub use boxes::Boxes;
pub use fields::Fields;
pub use labels::{Answers, ClassScores, Prompt};
pub use text::Text;
pub use visual::{Visual, VisualKind};
