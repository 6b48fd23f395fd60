//! Measuring a model on labelled data.

mod recall;
mod retrieval;
pub mod video_qa;

pub use recall::Recall;
pub use retrieval::{RetrievalReport, retrieval};
