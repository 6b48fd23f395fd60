//! What a model is given.

mod batch;
mod boxes;
mod fields;
mod labels;
mod text;
mod visual;

pub use batch::{Batch, Content, Further};
pub use boxes::Boxes;
pub use fields::Fields;
pub use labels::{Answers, ClassScores, FrameLabels, Prompt, Rating, Referent, Reply, RightChoice};
pub use text::Text;
pub use visual::{Visual, VisualKind};
