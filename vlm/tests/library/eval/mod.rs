//! Metrics, and the scoring of models by them.

mod exams;
mod metrics;
mod retrieval;
mod tasks;
