//! Measuring a model on labelled data.

pub mod exam;
pub mod metrics;
mod recall;
mod reranking;
mod retrieval;
pub mod video_qa;

pub use recall::Recall;
pub use reranking::reranked_retrieval;
pub use retrieval::{RetrievalReport, retrieval};

/// Without it, a model answers in sentences, which match no data set's single words.
const TERSE: &str = "{}\nAnswer the question using a single word or phrase.";

fn check_prompt(prompt: Option<&str>) -> crate::Result<()> {
    match prompt.is_none_or(|prompt| prompt.contains("{}")) {
        true => Ok(()),
        false => Err(crate::Error::Argument("the prompt has no place for the question; put {} there".into())),
    }
}
